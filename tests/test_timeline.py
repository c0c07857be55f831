"""The timeline page in Chromium, and its gateway methods, on real gateways."""

import json
import re
import statistics
import threading
import uuid
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from hosts.browser import chromium
from hosts.chat import Chat, agents, eventually
from hosts.client import READ, GatewayError
from hosts.gateway import Gateway
from hosts.model import Model, call
from hosts.releases import NEWEST, OLDEST
from trees import write

LONG = 10_000
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


def write_long_chat(state):
    """In the form of the older releases, which the newer ones import when they first start."""
    session, began = str(uuid.uuid4()), 1_700_000_000_000
    lines = [{"type": "session", "version": 3, "id": session, "timestamp": "2023-11-14T22:13:20.000Z", "cwd": "/"}]
    for number in range(1, LONG + 1):
        text = f"Message {number}." + "\n\nSome **more** words, 还有一些中文。" * (number % 4)
        at = began + 1000 * number
        message = {"role": ["assistant", "user"][number % 2], "content": [{"type": "text", "text": text}]}
        lines.append(
            {
                "type": "message",
                "id": f"{number:08x}",
                "parentId": f"{number - 1:08x}" if number > 1 else None,
                "timestamp": datetime.fromtimestamp(at / 1000, UTC).isoformat(),
                "message": message | {"timestamp": at},
            }
        )
    now = int(datetime.now(UTC).timestamp() * 1000)
    files = {
        "sessions.json": json.dumps({"agent:main:long": {"sessionId": session, "updatedAt": now}}),
        f"{session}.jsonl": "".join(json.dumps(line) + "\n" for line in lines),
    }
    write(state / "agents/main/sessions", files)


@pytest.fixture(scope="module", params=[NEWEST, pytest.param(OLDEST, marks=pytest.mark.slow)])
def gateway(request, tmp_path_factory):
    config = agents(request.param, story={}, markup={}, live={}, methods={}, growing={})
    with Model() as model:
        gateway = Gateway(request.param, tmp_path_factory.mktemp("openclaw"), model, config)
        gateway.install_plugin()
        write_long_chat(gateway.state)
        with gateway:
            yield gateway


newest_only = pytest.mark.parametrize("gateway", [NEWEST], indirect=True)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def address(gateway):
    return f"http://127.0.0.1:{gateway.port}/plugins/ws-ckpt/"


@pytest.fixture
def page(browser, gateway):
    """A page that may raise no error, open no alert, and fetch nothing but our own files."""
    page, faults = browser.new_page(viewport={"width": 1000, "height": 600}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(address(gateway)) or faults.append(request.url))
    yield page
    page.context.close()
    assert faults == []


def show(page, chat):
    page.goto(f"{address(chat.gateway)}#token={chat.gateway.token}&chat={chat.key}")
    expect(page.get_by_role("main")).to_have_attribute("aria-busy", "false")


def scroll_to_top(page):
    page.get_by_role("main").press("Home")
    expect(page.get_by_text("The conversation begins here")).to_be_in_viewport()


def card(page, path):
    return page.get_by_role("region").filter(has_text=path)


class Wire:
    """Stands between the page and the gateway. A request for which `spoil` is true gets an error."""

    def __init__(self, page, spoil=lambda _: False):
        self.spoil, self.requests = spoil, []
        page.route_web_socket(re.compile(".*"), self.connect)

    def connect(self, socket):
        self.socket, server = socket, socket.connect_to_server()

        def pass_on(text):
            request = json.loads(text)
            self.requests.append(request)
            server.send(json.dumps(request | {"method": "absent"}) if self.spoil(request) else text)

        socket.on_message(pass_on)


def test_a_conversation_across_a_reset_with_diff_undo_and_restore(gateway, page):
    chat = Chat(gateway, "story")
    chat.write("plan.md", "one\ntwo\n", "Start a plan")
    chat.turn("Reword it", call("write", path="plan.md", content="one\n二\n"), call("exec", command="touch extra.txt"))
    chat.settle()
    (chat.workspace / "mine.txt").write_text("the user's own")
    chat.write("notes.txt", "notes", "Take notes")
    chat.settle()
    chat.ws_ckpt("checkpoint", "-s", "milestone")
    chat.new()
    chat.write("later.txt", "later", "Carry on")

    page.set_viewport_size({"width": 1000, "height": 400})
    show(page, chat)
    expect(card(page, "later.txt")).to_be_in_viewport()
    assert gateway.token not in page.url
    scroll_to_top(page)
    expect(page.get_by_text("Start a plan")).to_be_in_viewport()

    page.set_viewport_size({"width": 1000, "height": 2000})
    order = "Start a plan.*plan.md.*Reword it.*2 tool calls.*extra.txt.*Edits outside the chat.*Take notes.*notes.txt"
    expect(page.get_by_role("main")).to_contain_text(re.compile(f"{order}.*milestone.*New chat.*Carry on", re.DOTALL))
    expect(page.get_by_text("touch extra.txt")).to_have_count(0)
    page.get_by_text("2 tool calls").click()
    expect(page.get_by_text("touch extra.txt")).to_be_visible()

    second, dialog = card(page, "extra.txt"), page.get_by_role("dialog")
    second.get_by_text("plan.md").click()
    expect(second.locator("tr.removed")).to_contain_text("two")
    expect(second.locator("tr.added")).to_contain_text("二")

    card(page, "plan.md").first.get_by_role("button", name="Undo this turn").click()
    expect(dialog.get_by_role("alert")).to_contain_text("plan.md")
    expect(dialog.get_by_role("button", name="Undo this turn")).to_be_disabled()
    page.keyboard.press("Escape")

    second.get_by_role("button", name="Undo this turn").press("Enter")
    expect(dialog).to_contain_text("2 files will change")
    assert chat.read("plan.md") == "one\n二\n"
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("2 files changed")
    assert [chat.read(name) for name in ("plan.md", "extra.txt", "notes.txt")] == ["one\ntwo\n", None, "notes"]
    expect(second).to_contain_text("Undone")

    dialog.get_by_role("button", name="Undo the restore").click()
    expect(dialog).to_contain_text("2 files will change")
    dialog.get_by_role("button", name="Undo the restore").click()
    dialog.get_by_role("button", name="Close").click()
    assert chat.read("plan.md") == "one\n二\n"
    expect(second).not_to_contain_text("Undone")

    write(chat.workspace, {".ws-ckptignore": "data\n", "data/big": "ignored"})
    card(page, "notes.txt").get_by_role("button", name="Restore to here").click()
    expect(dialog).to_contain_text(re.compile("later.txt.*Will be left as it is.*data", re.DOTALL))
    dialog.get_by_role("button", name="Restore to here").click()
    expect(dialog).to_contain_text("Files restored")
    assert [chat.read(name) for name in ("later.txt", "notes.txt", "data/big")] == [None, "notes", "ignored"]


@newest_only
def test_a_dialog_opened_as_another_closes_stays_open(gateway, page):
    chat = Chat(gateway, name="quick")
    chat.write("quick.txt", "x")
    show(page, chat)
    card(page, "quick.txt").get_by_role("button", name="Restore to here").click()
    expect(page.get_by_role("dialog")).to_contain_text("No file will change")
    undo = card(page, "quick.txt").get_by_role("button", name="Undo this turn")
    undo.evaluate("button => { document.querySelector('dialog').close(); button.click(); }")
    expect(page.get_by_role("dialog")).to_contain_text("1 file will change")
    page.get_by_role("dialog").get_by_role("button", name="Undo this turn").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 file changed")


def test_markup_stays_text_on_a_dark_phone(gateway, page):
    chat = Chat(gateway, "markup")
    reply = f"**Saved** {MARKUP} [a link](javascript:alert(1)) ![a picture](/picture.png)\n\n<script>alert(1)</script>"
    chat.turn(f"请保存 {MARKUP}", call("write", path=f"{MARKUP}.txt", content=MARKUP + "很长" * 100), reply)
    page.set_viewport_size({"width": 360, "height": 1200})
    page.emulate_media(color_scheme="dark")
    show(page, chat)
    page.get_by_text("1 tool call").click()
    card(page, MARKUP).locator("summary").click()

    for place in [".user", ".markdown", ".tools", ".path", ".diff"]:
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator(".markdown strong")).to_have_text("Saved")
    expect(page.locator("main img, main script, main a[href^=javascript]")).to_have_count(0)
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 28)")
    assert page.evaluate("[...document.querySelectorAll('body *')].every(e => e.getBoundingClientRect().right <= 360)")


def test_sending_live_messages_a_cut_message_and_choosing_a_chat(gateway, page):
    chat, other = Chat(gateway, "live"), Chat(gateway, "live", "other")
    other.turn("Write at length", "Many words. " * 2000 + "The very end.")
    gateway.model.script("From the page", call("write", path="sent.txt", content="x"), "Written for the page")
    show(page, chat)
    page.get_by_label("Message").fill("From the page")
    page.get_by_label("Message").press("Enter")
    expect(card(page, "sent.txt")).to_be_in_viewport()
    chat.turn("From elsewhere", "Seen live")
    expect(page.get_by_text("Seen live")).to_be_in_viewport()
    expect(page.locator("article")).to_have_count(4)

    page.get_by_label("Chat").select_option(other.key)
    expect(page.locator(".markdown")).not_to_contain_text("The very end.")
    page.get_by_role("button", name="Show the whole message").click()
    expect(page.locator(".markdown")).to_contain_text("The very end.")


@newest_only
def test_half_a_reply_goes_when_its_end_was_missed(gateway, page):
    chat, wire = Chat(gateway, name="cut-off"), Wire(page)
    show(page, chat)
    delta = {"sessionKey": chat.key, "state": "delta", "message": {"role": "assistant", "content": "Half a rep"}}
    wire.socket.send(json.dumps({"type": "event", "event": "chat", "payload": delta}))
    expect(page.get_by_text("Half a rep")).to_be_visible()
    wire.socket.close()
    expect(page.get_by_text("Half a rep")).to_have_count(0)


@newest_only
def test_a_running_turns_whole_list_grows_and_a_deleted_turn_goes(gateway, page):
    chat, unfolded = Chat(gateway, "growing"), threading.Event()
    steps = (
        call("exec", command="touch $(seq -f file-%g 10)"),
        lambda: unfolded.wait(120) and call("exec", command="touch late"),
    )
    page.set_viewport_size({"width": 1000, "height": 2000})
    page.clock.install()
    show(page, chat)
    gateway.model.script("Make many files", *steps)
    run = gateway.client.send("Make many files", chat.key)
    page.get_by_role("button", name="Show 2 more").click()
    expect(page.locator(".file")).to_have_count(10)
    unfolded.set()
    gateway.client.finish(run)
    expect(page.locator(".file")).to_have_count(11)

    chat.ws_ckpt("delete", "--all", "--force")
    eventually(lambda: page.clock.fast_forward("05:00") or card(page, "late").count() == 0)


@newest_only
def test_signing_in_to_view_only(gateway, page):
    chat = Chat(gateway, name="viewed")
    chat.write("viewed.txt", "x")
    page.goto(f"{address(gateway).rstrip('/')}/#chat={chat.key}")
    page.get_by_label("Gateway token").fill("wrong")
    page.get_by_label("View only").check()
    page.get_by_role("button", name="Connect").click()
    expect(page.get_by_role("alert")).to_contain_text("unauthorized")
    page.get_by_label("Gateway token").fill(gateway.token)
    page.keyboard.press("Enter")
    expect(card(page, "viewed.txt")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Undo|Restore|Send"))).to_have_count(0)


@newest_only
def test_the_methods_check_scope_workspace_and_arguments(gateway):
    chat = Chat(gateway, "methods")
    turn = chat.turn_end(chat.write("a.txt", "x\n").message)["id"]
    with gateway.connect(READ) as reader:
        found = reader.call("ws-ckpt.timeline", sessionKey=chat.key)
        assert found["workspace"] == str(chat.workspace)
        assert [entry["kind"] for entry in found["entries"]] == ["baseline", "turn"]
        [change] = reader.call("ws-ckpt.diff", sessionKey=chat.key, snapshot=turn, path="a.txt")["changes"]
        assert change["patch"].endswith("+x\n")
        first = found["entries"][0]["snapshot"]
        assert reader.call("ws-ckpt.diff", sessionKey=chat.key, snapshot=first, path="AGENTS.md")["changes"] == []
        with pytest.raises(GatewayError, match=r"missing scope: operator\.admin"):
            reader.call("ws-ckpt.restore", sessionKey=chat.key, undo=turn)

    for code, params in [
        ("invalid", {"sessionKey": chat.key, "undo": turn, "workspace": str(gateway.workspace)}),
        ("invalid", {"sessionKey": chat.key, "undo": turn, "dryRun": True}),
        ("invalid", {"sessionKey": chat.key, "undo": turn, "to": turn}),
        ("invalid", {"undo": turn}),
        ("not_found", {"sessionKey": "agent:nobody:main", "undo": turn}),
        ("not_found", {"sessionKey": "agent:main:main", "to": turn}),
    ]:
        with pytest.raises(GatewayError) as refusal:
            gateway.client.call("ws-ckpt.restore", **params)
        assert refusal.value.error["details"]["code"] == code
    assert chat.read("a.txt") == "x\n"

    gateway.client.call("ws-ckpt.restore", sessionKey=chat.key, undo=turn)
    assert chat.read("a.txt") is None
    assert "not_found" in chat.tool("rollback", target="last_turn")


# Scrolls up by `step` each frame. A jump is a row that moved by any other distance, with the view not at its top.
SCROLL_BACK = """async ([step, done]) => {
    const main = document.querySelector("main"), frame = () => new Promise(requestAnimationFrame);
    const top = (row) => row.getBoundingClientRect().top;
    const rows = () => [...main.querySelectorAll("article")];
    const result = { frames: [], jumps: 0, mostRows: 0 };
    let [progressed, topmost] = [performance.now()];
    while (!main.textContent.includes(done)) {
        if (topmost !== rows()[0]?.textContent) [progressed, topmost] = [performance.now(), rows()[0]?.textContent];
        if (performance.now() - progressed > 60_000) throw new Error(`stuck at "${topmost}", short of "${done}"`);
        const row = rows().find((each) => top(each) > 0);
        const [was, moved, began] = [row && top(row), Math.min(step, main.scrollTop), performance.now()];
        main.scrollTop -= step;
        await frame();
        await new Promise(setTimeout);
        result.frames.push(performance.now() - began);
        const now = rows().find((each) => each.textContent === row?.textContent);
        if (step < main.clientHeight && !(now && Math.abs(top(now) - was - moved) < 2)) result.jumps++;
        result.mostRows = Math.max(result.mostRows, rows().length);
    }
    return result;
}"""


@newest_only
@pytest.mark.slow
def test_scrolling_back_through_a_long_chat_neither_jumps_nor_piles_up(gateway, page):
    show(page, Chat(gateway, name="long"))
    expect(page.get_by_text(f"Message {LONG}.")).to_be_in_viewport()
    assert page.evaluate(SCROLL_BACK, [200, f"Message {LONG - 350}."])["jumps"] == 0
    fling = page.evaluate(SCROLL_BACK, [2500, "The conversation begins here"])
    assert fling["mostRows"] < 100
    print("ms a frame, deciles:", statistics.quantiles(fling["frames"], n=10))
    scroll_to_top(page)
    expect(page.get_by_role("main").get_by_text("Message 1.")).to_be_in_viewport()


@newest_only
def test_entries_that_failed_to_load_are_asked_for_again(gateway, page):
    def spans():
        page.clock.fast_forward("00:10")
        return [request["params"] for request in wire.requests if request["method"] == "ws-ckpt.timeline"]

    # A page that has no entry at all asks for all of them anyway.
    Chat(gateway, name="recent").write("recent.txt", "x")
    wire = Wire(page, spoil=lambda request: "until" in request["params"])
    page.clock.install()
    show(page, Chat(gateway, name="long"))
    page.get_by_role("main").press("Home")
    failed = eventually(lambda: [span["since"] for span in spans() if "until" in span])[0]
    eventually(lambda: any(span["since"] <= failed and "until" not in span for span in spans()))


def test_the_history_client_falls_back_to_the_hosts_own_method(gateway, page):
    wire = Wire(page, spoil=lambda request: request["method"] == "chat.history.paged")
    show(page, Chat(gateway, name="long"))
    expect(page.get_by_text(f"Message {LONG}.")).to_be_in_viewport()
    page.evaluate(SCROLL_BACK, [400, f"Message {LONG - 250}."])
    assert "chat.history" in [request["method"] for request in wire.requests]
