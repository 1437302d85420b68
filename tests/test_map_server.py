"""What the map's server answers, and to whom."""

import http.client
import json
from pathlib import Path
from urllib.parse import urlsplit

import map_support
import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from map_support import KEY, SITE
from support import ROOM

from peerfix.broker.site_feed import FileOrigin, SiteFeed
from peerfix.broker.watched_site import WatchedSite
from peerfix.formats.site_editing import edit_site
from peerfix.formats.site_file import ENTRY_KEYS, parse_site
from peerfix.services.fleet_view import FleetView
from peerfix.shared.errors import InputError
from peerfix.shared.messages import Observations, Status, encode
from peerfix.web.changes import Change, edits_for
from peerfix.web.descriptions import describe_for_editing
from peerfix.web.reports import LinkReport, report_links, report_members
from peerfix.web.requests import explain_refusals
from peerfix.web.site_routes import SiteRoutes

start = map_support.start


def ask(address, path="/", body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(address).port)
    connection.request("GET" if body is None else "POST", path, body, headers)
    return connection.getresponse()


def draft_of(text):
    """The site as the editor gets it, and its copy to change."""
    described = msgspec.json.encode(describe_for_editing(parse_site(text, Path("site.toml")), str))
    before, after = json.loads(described), json.loads(described)
    for section in ENTRY_KEYS:
        for member in after[section]:
            member["was"] = member["id"]
    return {"before": before, "after": after}


def applied(draft, text):
    change = msgspec.convert(draft, Change)
    return edit_site(text, edits_for(change, parse_site(text, Path("site.toml")), text, downloaded=False))


def test_other_hosts_origins_and_files_are_refused_and_a_frame_holds_no_identity(start, mosquitto):
    address = start("map", "--broker", mosquitto.url).address
    frame = ask(address, "/frame", "{}").read()
    assert b"East wing" in frame
    assert b"ibeacon" not in frame
    assert ask(address, Origin=address.rstrip("/")).status == 200
    assert ask(address, Host="rebound.test").status == 403
    assert ask(address, "/frame", "{}", Origin="http://other.test").status == 403
    assert ask(address, "/static/../server.py").status in (403, 404)
    assert ask(address, "/image?name=site.toml").status == 404
    for body in ("", "[" * 2000, '{"selected": 1}', " " * 5000 + "{}"):
        assert ask(address, "/frame", body).status == 400
    assert b"only a served site" in ask(address, "/draft/publish", json.dumps(draft_of(SITE))).read()
    assert Path("site.toml").read_text() == SITE


def test_beyond_loopback_a_token_is_needed(start, mosquitto):
    address = start("map", "--broker", mosquitto.url, "--map-host", "0.0.0.0").address
    assert [ask(address, path).status for path in ("/", "/draft", "/frame", "/?token=guess")] == [401] * 4
    cookie = ask(address, f"/?{urlsplit(address).query}").getheader("Set-Cookie")
    assert "HttpOnly" in cookie
    assert ask(address, Cookie=cookie.split(";")[0]).status == 200


@pytest.mark.parametrize("keyed", [f'devices.p.identities = ["{KEY}"]', f"# spare: {KEY[4:]}", ""])
async def test_a_file_with_a_key_is_not_downloaded_to_another_machine(tmp_path, keyed):
    @web.middleware
    async def as_if_remote(request, handler):
        return await handler(request.clone(remote="192.0.2.1"))

    path, text = tmp_path / "site.toml", f"{keyed}\n{SITE}"
    path.write_text(text)
    file = WatchedSite(path)
    application = web.Application(middlewares=[as_if_remote, explain_refusals])
    application.add_routes(SiteRoutes(SiteFeed(file.load(), FileOrigin(file)), guarded=True).routes)
    async with TestClient(TestServer(application)) as client:
        assert KEY[4:] not in await (await client.get("/draft")).text()
        answer = await (await client.post("/draft/file", json=draft_of(text))).text()
    assert answer.startswith("this site file holds secret keys") if keyed else answer == text


def test_a_key_moves_with_its_fingerprint_and_stays_among_patterns():
    text = f'{SITE}[devices.old]\nidentities = ["{KEY}"]\n[espresense]\nignore_ids = ["{KEY[:-1]}0", "md:*"]\n'
    draft = draft_of(text)
    (old,) = draft["after"]["devices"]
    draft["after"]["devices"] = [{"id": "new", "identities": old["identities"]}]
    draft["after"]["espresense"]["ignore_ids"][1] = "apple:*"
    edited = applied(draft, text)
    assert parse_site(edited, Path("site.toml")).devices["new"].identities == (KEY,)
    assert f'["{KEY[:-1]}0", "apple:*"]' in edited


@pytest.mark.parametrize(
    ("meanwhile", "cause"),
    [
        (SITE.replace('"room"', '"barn"'), "now shows 'barn'"),
        (SITE.replace("anchors.a ", "anchors.door "), "'a' has meanwhile been taken out"),
        (f'{SITE}[devices.tag]\nidentities = ["{KEY}"]\n', "another 'tag'"),
    ],
)
def test_a_change_that_clashes_with_another_is_refused(meanwhile, cause):
    draft = draft_of(SITE)
    draft["after"]["anchors"][0]["x"] = 1
    draft["after"]["devices"].append({"id": "tag"})
    assert "[devices.tag]" in applied(draft, SITE)
    with pytest.raises(InputError, match=cause):
        applied(draft, meanwhile)


def test_a_links_level_and_rate_are_what_was_sent():
    view = FleetView()
    for now in range(30):
        view.add(now, "peerfix/room/p/observations", encode(Observations(1, {"q": [(0, -60, None), (0, -62, None)]})))
    assert report_links(view, ROOM, "p", now) == [LinkReport("q", False, here=(-61, 2))]
    assert report_links(view, ROOM, "q", now) == [LinkReport("p", False, there=(-61, 2))]


def test_an_anchor_that_was_stopped_stays_faulty_though_it_is_heard():
    view = FleetView()
    view.add(0, "peerfix/room/a/status", encode(Status(1, True, "anchor", "learned")))
    view.add(1, "peerfix/room/a/status", b"")
    for now in range(2, 1000):
        view.add(now, "peerfix/room/p/observations", encode(Observations(1, {"a": [(0, -60, None)]})))
        view.expire(now)
    report = next(report for report in report_members(view, ROOM, now) if report.id == "a")
    assert (report.condition, bool(report.faults)) == ("agent stopped", True)
