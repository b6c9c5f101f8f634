"""Reaches the taskpanel of another machine or container, through ssh, docker or podman."""
