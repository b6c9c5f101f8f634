import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskpanel.vendors.codex.scripts import COMPUTED, MAX_SCRIPT_BYTES, read_script

STEP = '{step: "a", status: "pending"}'
CALL = f"await tools.update_plan({{plan: [{STEP}]}});"
PLAN = [{"step": "a", "status": "pending"}]


def plan_calls(script):
    return read_script(script)[1]


def plans(script):
    arguments = (call.argument for call in plan_calls(script))
    return [each["plan"] if isinstance(each, dict) else each for each in arguments]


@pytest.mark.parametrize(
    "script",
    [
        CALL,
        "tools.update_plan({'plan': [{\"step\": 'a', status: `pending`,},],},)",
        f"// é\ntools.update_plan(/* why */ {{plan: [ // first\n{STEP} /* last */]}})",
        f'text(await tools["update_plan"](({{plan: [{STEP}]}})))',
        f"const plan = [{STEP}]; await tools.update_plan({{plan}})",
        f"let given = {{plan: [{STEP}]}}; await tools.update_plan(given)",
        f"const s = {STEP}, all = [s]; tools.update_plan({{plan: [...all]}})",
        "const a = 'a'; text(a); tools.update_plan({plan: [{step: a, status: 'pen' + 'ding'}]})",
        "const s = {step: 'a', status: ''}; tools.update_plan({plan: [{...s, status: 'pending'}]})",
        f"tools.update_plan({{explanation: `${{load('n')}} left`, plan: [{STEP}]}})",
        f"await Promise.all([tools.update_plan({{plan: [{STEP}]}}), tools.exec_command({{}})])",
        f"try {{ {CALL} }} catch (error) {{ text(error) }}",
    ],
)
def test_a_literal_is_read_however_it_is_written(script):
    assert plans(script) == [PLAN]


@pytest.mark.parametrize(
    ("literal", "text"),
    [
        (r"'it\'s \"so\"'", 'it\'s "so"'),
        (r'"a\tb\\n\x41\u00e9\u{1F600}\ud83d\ude00\q"', "a\tb\\nAé😀😀q"),
        ('"one \\\nline"', "one line"),
        ("`two\nlines \\${x}`", "two\nlines ${x}"),
        ('"// no comment }]"', "// no comment }]"),
        (r'"\ud83d"', "\ufffd"),
    ],
)
def test_strings(literal, text):
    assert plans(f"tools.update_plan({{plan: {literal}}})") == [text]


@pytest.mark.parametrize(
    "script",
    [
        "tools.update_plan({plan: ['a'].map(step => ({step, status: 'pending'}))})",
        "tools.update_plan({plan: load('plan')})",
        "tools.update_plan({plan: `${a}`})",
        "tools.update_plan()",
        f"const plan = [{STEP}]; plan[0].status = 'completed'; tools.update_plan({{plan}})",
        f"const s = {STEP}, t = [s]; t[0].step = 'b'; tools.update_plan({{plan: [s]}})",
        "let plan = 'a'; plan = 'b'; tools.update_plan({plan})",
        "const plan = plan; tools.update_plan({plan})",
        f"if (load('ok')) {{ {CALL} }}",
        f"for (const each of []) {CALL}",
        f"async function later() {{ {CALL} }}",
        f"if (load('done')) exit(); {CALL}",
        f"try {{ await tools.exec_command({{}}); {CALL} }} catch {{}}",
        "const {update_plan} = tools; update_plan({plan: []})",
        "const set = tools.update_plan; set({plan: []})",
        f"tools.update_plan({{plan: {'[' * 5000}{']' * 5000}}})",
        "const a0 = [];"
        + "".join(f"const a{n + 1} = [a{n}, a{n}];" for n in range(40))
        + "tools.update_plan({plan: a40})",
        CALL + " " * MAX_SCRIPT_BYTES,
    ],
    ids=lambda script: script[:60],
)
def test_what_only_running_would_tell_is_not_guessed(script):
    assert plans(script) == [COMPUTED]


def test_a_mention_is_no_call():
    assert plans(f"// {CALL}\ntools.exec_command({{cmd: 'grep tools.update_plan( x'}})") == []


def test_each_call_knows_what_can_fail_around_it():
    calls = plan_calls(f"{CALL}\nawait tools.exec_command({{}});\n{CALL}")
    assert [(c.is_first, c.is_last) for c in calls] == [(True, False), (False, True)]


def check_any_text(subject, is_ascii, junk, cut):
    plan = [{"step": subject, "status": "pending"}]
    script = f"tools.update_plan({json.dumps({'plan': plan}, ensure_ascii=is_ascii)})"
    assert plans(script) == [plan]
    assert len(plan_calls(script[:cut] + junk + script[cut:])) <= 1


ANY_TEXT = st.text(), st.booleans(), st.text("\"'`\\${}[](),.:/*+ux0\n é"), st.integers(0, 80)
test_any_text = given(*ANY_TEXT)(check_any_text)
test_any_text_at_length = pytest.mark.soak(
    settings(max_examples=20_000)(given(*ANY_TEXT)(check_any_text))
)
