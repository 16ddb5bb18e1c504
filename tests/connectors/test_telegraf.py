"""What Telegraf's inputs mean by their tags, and by `quality`."""

import json

import pytest

from hyperwatch_connectors.feeds import load_feed
from hyperwatch_connectors.framings import influx
from tests.connectors.reading import Read, decode, described, one_by_one

CASES = {
    # MQTT topics
    "mqtt,asset=M7,topic=mill/M7/heat value=1": ("M7", {"mill/M7/heat": 1}),
    "mqtt,asset=M7,topic=speed/M7 value=1": ("M7", {"speed/M7": 1}),
    "mqtt,asset=M7,topic=mill/M7/front heat=1": ("M7", {"front.heat": 1}),
    "mqtt,asset=M7,topic=probes/a3 heat=1": ("M7", {"probes/a3.heat": 1}),
    "mqtt,asset=M7,topic=front heat=1": ("M7", {"front.heat": 1}),
    "mqtt,asset=M7,side=a,topic=mill/M7/a/oil heat=1": ("M7", {"a.oil.heat": 1}),
    "mqtt,asset=M7,topic=mill/M7 heat=1": ("M7", {"heat": 1}),
    "mqtt,asset=M7,topic=mill/m7/telemetry heat=1": ("M7", {"heat": 1}),
    "mqtt,asset=M7,topic=mill/M7/heat heat=1": ("M7", {"heat": 1}),
    "mqtt,asset=M7,sensor=heat,topic=mill/M7/heat value=1": ("M7", {"heat": 1}),
    "mqtt,host=gw,topic=mill/M7/heat value=1": ("gw/mill/M7/heat", {"value": 1}),
    # Modbus, where a coil and an input may have one name
    "modbus,host=gw,name=M7,slave_id=1,type=coil on=1": ("M7", {"1.coil.on": 1}),
    "plc,name=M7,slave_id=2,type=discrete_input on=1": ("M7", {"2.discrete_input.on": 1}),
    "modbus,asset=M8,name=plc,slave_id=1,type=coil on=1": ("M8", {"plc.1.coil.on": 1}),
    "diskio,host=gw,name=sda reads=1": ("gw/sda", {"reads": 1}),
    # Disks and ids
    "disk,device=sda1,fstype=xfs,host=gw used=1": ("gw/sda1", {"xfs.used": 1}),
    "probe,asset=M7,id=28-01 heat=1": ("M7", {"28-01.heat": 1}),
    "probe,host=gw,id=28-02 heat=1": ("gw/28-02", {"heat": 1}),
    r'mill,asset=M7,id=ns\=2;i\=5 heat=1,Quality="Timeout"': ("M7", {"heat.quality": "bad"}),
    # The system inputs
    'system,host=gw uptime=86460u,uptime_format="1 day,  0:01"': ("gw", {"uptime": 86460}),
    "processes,host=gw running=3i,total=90i": ("gw", {"running_count": 3, "total": 90}),
    "pump,asset=M7 running=1i,running_count=7i": ("M7", {"running": 1, "running_count": 7}),
    # Modes
    "pump,asset=M7,mode=clean amps=4": ("M7", {"amps": 4, "mode": "clean"}),
    'pump,asset=M7,mode=clean amps=4,mode="auto"': ("M7", {"amps": 4, "mode": "auto"}),
    "oven,asset=M7,recipe=7,zone=b heat=4": ("M7", {"b.heat": 4, "b.recipe": "7"}),
    "pump,asset=M7,mode=clean,sensor=amps value=4": ("M7", {"amps": 4}),
    # Quality
    "mill,device=M7 heat=-9999": ("M7", {"heat.quality": "bad"}),
    "room,device=r1 co2=1,quality=31i": ("r1", {"co2": 1, "quality": 31}),
    "room,device=r1 co2=1,quality=0i": ("r1", {"co2": 1, "quality": 0}),
    'room,device=r1 co2=1,Quality="poor"': ("r1", {"co2": 1, "Quality": "poor"}),
    'room,device=r1,wall=n quality="poor"': ("r1", {"n quality": "poor"}),
    'air,device=r1 co2=1,quality="bad"': ("r1", {"co2": 1, "quality": "bad"}),
    "air_quality,device=r1 co2=1,quality=192i": ("r1", {"co2": 1, "quality": 192}),
    "opc_da,device=M7 heat=1,quality=192i": ("M7", {"heat": 1}),
    "opc_da,device=M7 heat=1,quality=0i": ("M7", {"heat.quality": "bad"}),
    "opcua,device=M7 heat=1,quality=0i": ("M7", {"heat": 1}),
    "mill,device=M7 heat=1,quality=192i": ("M7", {"heat": 1}),
    'mill,device=M7 heat=1,quality="Bad"': ("M7", {"heat.quality": "bad"}),
    "mill,device=M7 heat=1,quality=false": ("M7", {"heat.quality": "bad"}),
    "mill,device=M7 heat=1,quality=2156658688u": ("M7", {"heat.quality": "bad"}),
    "mill,device=M7,tag=heat value=1,quality=68i": ("M7", {"heat.quality": "uncertain"}),
    "mill,device=M7,tag=heat value=1,quality=0i": ("M7", {"heat": 1}),
}


def as_json(line):
    [record] = influx.read(line.encode())
    metric = {"name": record["name"], "tags": {}, "fields": {}}
    for name, value in record.items():
        if "." in name:
            group, key = name.split(".", 1)
            metric[group][key] = value
    return json.dumps(metric)


def found(events):
    return [(event["entity"], event["fields"]) for event in events]


@pytest.mark.parametrize("line", CASES)
def test_each_series_has_a_field_of_its_own(line):
    payloads = line.encode(), as_json(line).encode()
    assert found(described(one_by_one(payloads, feed="telegraf"))) == [CASES[line]] * 2


@pytest.mark.parametrize("spell", [str, as_json])
def test_a_metric_means_the_same_among_others(save, spell):
    lines = list(map(spell, CASES))
    together = described([decode(*map(str.encode, lines), feed="telegraf")])
    assert found(together) == list(CASES.values())
    assert Read(save("\n".join(lines), "metrics"), feed="telegraf").events == together


def test_a_tag_that_is_a_reading_keeps_its_spelling_beside_another_machines_field():
    lines = b"pump,asset=P1,mode=auto amps=1", b'oven,asset=O1,mode=on Mode="bake"'
    events = described([decode(*lines, feed="telegraf")])
    assert found(events) == [("P1", {"amps": 1, "mode": "auto"}), ("O1", {"Mode": "bake"})]


def test_a_capacity_is_no_counter_though_it_is_called_a_total():
    names = "ext4./.inodes_total", "swap_total", "energy_total"
    assert list(map(load_feed("telegraf").is_counter, names)) == [False, False, True]
