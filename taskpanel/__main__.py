from taskpanel.cli import main

raise SystemExit(main())
