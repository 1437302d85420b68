"""`peerfix homeassistant`, as Home Assistant shows it. The test plays the device's agent."""

import json
from pathlib import Path

import pytest
from homeassistant.components import mqtt
from homeassistant.core import callback
from homeassistant.helpers import entity_registry
from homeassistant.setup import async_setup_component
from house import eventually, repeating
from paho.mqtt.client import CallbackAPIVersion, Client

SITE = """name = "flat"
bounds = [[0, 0], [10, 8]]
rooms.kitchen = {name = "Küche {{ 1 + 1 }}", points = [[0, 0], [5, 0], [5, 8], [0, 8]]}
rooms.den = {name = "Den", points = [[5, 0], [10, 0], [10, 8], [5, 8]]}
anchors.a = {x = 0, y = 0}
anchors.b = {x = 10, y = 0}
anchors.c = {x = 5, y = 8}
devices.phone = {name = "Sam's phone", identities = ["C1:00:00:00:00:01"]}
"""
KITCHEN = "Küche {{ 1 + 1 }}"  # which must stay text
IN_THE_KITCHEN = {"kind": "fix", "x": 2.0, "y": 3.0, "room": "kitchen"}


class Agent:
    """With a connection of its own, which outlasts Home Assistant's."""

    def __init__(self, client):
        self._client, self.position = client, IN_THE_KITCHEN

    async def speak(self):
        position = {"v": 1, "time": 0, "device": "phone", **self.position}
        self._client.publish("peerfix/flat/phone/position", json.dumps(position))


@pytest.fixture
def agent(peerfix, port):
    (peerfix.folder / "site.toml").write_text(SITE, encoding="utf-8")
    client = Client(CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", port)
    client.loop_start()
    yield Agent(client)
    client.disconnect()
    client.loop_stop()


async def shows(hass, entity, state):
    return await eventually(lambda: (found := hass.states.get(entity)) and found.state == state and found)


async def test_a_person_is_home_away_or_unknown_when_peerfix_is_down(hass, peerfix, agent):
    tracker = "device_tracker.sam_s_phone"
    assert await async_setup_component(
        hass, "person", {"person": [{"id": "sam", "name": "Sam", "device_trackers": [tracker]}]}
    )
    told = []
    await mqtt.async_subscribe(hass, "peerfix-ha/flat/health", callback(lambda message: told.append(message.payload)))
    async with repeating(agent.speak):
        async with peerfix.running("homeassistant"):
            await shows(hass, "person.sam", "home")
            assert "not connected" not in str(await eventually(lambda: told))
            await shows(hass, "sensor.sam_s_phone_room", KITCHEN)
            x = await shows(hass, "sensor.sam_s_phone_x", "2.0")
            assert x.attributes["unit_of_measurement"] == "m"
            for gone in ({"kind": "no_fix", "note": "silent", "away": True}, {"kind": "fix", "outside": True}):
                agent.position = gone
                await shows(hass, "person.sam", "not_home")
                await shows(hass, "sensor.sam_s_phone_room", "away")
                await shows(hass, "sensor.sam_s_phone_x", "unknown")
                agent.position = IN_THE_KITCHEN
                await shows(hass, tracker, "home")

            # Home Assistant forgets what it was told, as at a restart.
            assert await hass.config_entries.async_reload(hass.config_entries.async_entries("mqtt")[0].entry_id)
            await shows(hass, tracker, "home")

            stopped = json.dumps({"v": 1, "online": False, "role": "anchor", "method": "learned"})
            await mqtt.async_publish(hass, "peerfix/flat/b/status", stopped)
            health = await shows(hass, "sensor.peerfix_flat_health", "fault")
            assert any(problem.startswith("b: ") for problem in health.attributes["problems"])
        await shows(hass, tracker, "unavailable")
        await shows(hass, "sensor.peerfix_flat_health", "unavailable")
    await peerfix.run("homeassistant", "--remove")
    await eventually(lambda: not [state for state in hass.states.async_entity_ids() if "sam_s" in state])


async def test_choosing_a_room_sends_a_mark_and_shows_the_answer(hass, peerfix, agent):
    marks = []

    async def answer(message):
        marks.append(mark := json.loads(message.payload))
        refusal = "it is not heard" if mark.get("room") == "den" else ""
        reply = json.dumps({"v": 1, "serial": mark["serial"], "refusal": refusal})
        await mqtt.async_publish(hass, "peerfix/flat/phone/marked", reply)

    async def call(domain, service, entity, **data):
        await hass.services.async_call(domain, service, {"entity_id": f"{domain}.{entity}", **data}, blocking=True)

    await mqtt.async_subscribe(hass, "peerfix/flat/phone/mark", answer)
    await mqtt.async_publish(hass, "peerfix-ha/flat/phone/mark", "Den", retain=True)  # of long ago
    async with repeating(agent.speak), peerfix.running("homeassistant"):
        await shows(hass, "sensor.sam_s_phone_room", KITCHEN)
        await call("select", "select_option", "sam_s_phone_right_room", option=KITCHEN)
        await shows(hass, "sensor.sam_s_phone_last_mark", f"taken: {KITCHEN}")
        await call("button", "press", "sam_s_phone_undo_last_mark")
        await shows(hass, "sensor.sam_s_phone_last_mark", "undone")
        await call("select", "select_option", "sam_s_phone_right_room", option="Den")
        await eventually(lambda: "it is not heard" in hass.states.get("sensor.sam_s_phone_last_mark").state)
    assert [mark.get("room") or mark["undo"] for mark in marks] == ["kitchen", True, "den"]


async def test_entities_of_the_first_release_keep_their_ids_and_return_to_metres(hass, peerfix, agent):
    announced = json.loads(
        await hass.async_add_executor_job(Path(__file__).with_name("announced_by_v1.json").read_text)
    )
    for topic, config in announced.items():
        await mqtt.async_publish(hass, topic, json.dumps(config), retain=True)
    before = await shows(hass, "sensor.phone_x", "unavailable")
    assert before.attributes["unit_of_measurement"] == "ft"
    await shows(hass, "sensor.phone_room", "unavailable")
    entity_registry.async_get(hass).async_update_entity("sensor.phone_room", new_entity_id="sensor.where_is_sam")
    async with repeating(agent.speak), peerfix.running("homeassistant"):
        await shows(hass, "sensor.where_is_sam", KITCHEN)
        after = await shows(hass, "sensor.phone_x", "2.0")
        assert (after.attributes["unit_of_measurement"], after.name) == ("m", "Sam's phone X")
