"""Writes the two dashboards: python deploy/grafana/generate.py"""

import json
import re
from pathlib import Path
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

FOLDER = Path(__file__).with_name("dashboards")
VERDICT_REJECTS = "bad_verdict|unknown_event|too_many_verdicts"
SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")


def expand(expression):
    """Write `@lag` out as that metric of the chosen topic."""
    return re.sub(r"@(\w+)", r'hyperwatch_\1{topic="$topic"}', expression)


def rate(name, by=""):
    return f"sum by ({by}) (rate(@{name}[$__rate_interval]))"


def hourly(name, by=""):
    """For what is rare: its rate over a minute would be a row of spikes."""
    return f"sum by ({by}) (increase(@{name}[1h]))"


def quantiles(name):
    return {
        legend: f"histogram_quantile({share}, {rate(f'{name}_bucket', 'le')})"
        for legend, share in {"median": 0.5, "99%": 0.99}.items()
    }


def number(title, about, expression, unit="short", bad_from=None):
    steps = [model.Threshold(color="text")]
    if bad_from is not None:
        steps.append(model.Threshold(value=bad_from, color="red"))
    limits = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
    query = prometheus.Dataquery().ref_id("A").expr(expand(expression)).instant()
    panel = stat.Panel().span(4).height(4).thresholds(limits).with_target(query)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    panel.decimals(None if unit in ("s", "ops") else 0)
    return panel.title(title).description(about).datasource(SOURCE).unit(unit)


def graph(title, about, lines, unit="short"):
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().span(8).height(8).min(0).fill_opacity(10)
    panel.legend(legend.display_mode(options.LegendDisplayMode.LIST))
    panel.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
    for letter, (name, expression) in zip(ascii_uppercase, lines.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expand(expression)).range()
        panel.with_target(query.legend_format(name))
    return panel.title(title).description(about).datasource(SOURCE).unit(unit)


def detection():
    right, wrong = "sum(@episodes_judged_anomalous)", "sum(@episodes_judged_normal)"
    opened = 'hyperwatch_alerts_total{topic="$topic", action="open"}'
    reviews = 'hyperwatch_alerts_total{topic="$topic", action="review"}'
    findings = "sum by (finding) (@open_findings)"
    seen = "sum by (finding) (max_over_time(@open_findings[1h]))"
    refused = f'hyperwatch_rejects_total{{topic="$topic", reason=~"{VERDICT_REJECTS}"}}'
    return [
        number("Open episodes", "Opened, and not yet closed.", "sum(@open_episodes)", bad_from=1),
        number(
            "Episodes paged",
            "Opened in the time shown. One that worsens or spreads pages again.",
            f"sum(increase({opened}[$__range]))",
        ),
        number(
            "Worth a look",
            "In the time shown: events on which a verdict would teach most. They page nobody.",
            f"sum(increase({reviews}[$__range]))",
        ),
        number(
            "Expected loss",
            "Of the episodes opened in the time shown, in the unit of your costs.",
            "sum(increase(@expected_loss_total[$__range]))",
        ),
        number(
            "Precision",
            "Of the episodes that have a verdict, the part that was anomalous.",
            f"{right} / ({right} + {wrong} > 0)",
            "percentunit",
        ),
        number("Faulty sensors", "Frozen, silent or bad.", "sum(@faulty_sensors)", bad_from=1),
        graph(
            "Open episodes by finding",
            "Those whose finding has no name are under anomaly.",
            {"{{finding}}": f"{findings} and {seen} > 0"},
        ),
        graph(
            "Alert records in the last hour",
            "Repeat pages are the updates whose episode worsened or spread. A review pages nobody.",
            {
                "{{action}}": hourly("alerts_total", "action"),
                "repeat pages": hourly("repeat_pages_total"),
            },
        ),
        graph(
            "Episodes",
            "The console's trend goes on for a while after its episode has closed.",
            {"open": "sum(@open_episodes)", "with a growing trend": "sum(@followed_trends)"},
        ),
        graph(
            "Decisions",
            "What became of each event and finding.",
            {"{{reason}}": rate("decisions_total", "reason")},
            "ops",
        ),
        graph(
            "Probability of an anomaly",
            "Over all scored events, beside the highest decision threshold of any partition.",
            quantiles("probability") | {"decision threshold": "max(@bar_probability)"},
            "percentunit",
        ),
        graph(
            "Verdicts in the last hour",
            "As they were stored or rejected, and those that now wait for their events.",
            {
                "{{verdict}}": hourly("verdicts_total", "verdict"),
                "rejected": f"sum(increase({refused}[1h]))",
                "waiting": "sum(@verdicts_waiting)",
            },
        ),
        graph(
            "Episodes with a verdict",
            "A repeat counts once, and a retracted verdict not at all.",
            {"anomalous": right, "normal": wrong},
        ),
        graph(
            "Change in the last hour",
            "Drifts in the level of the scores, and lasting changes that became the baseline.",
            {"drifts": hourly("drifts_total"), "accepted": hourly("accepted_changes_total")},
        ),
        graph(
            "Alert budget in use",
            "In the busiest partition. It is 0 unless attention.alerts_per_hour is set.",
            {"in use": "max(@budget_used_ratio)"},
            "percentunit",
        ),
        graph(
            "Models",
            "One for each kind of event, or each mode of a machine. In warm-up it gives no scores.",
            {"all": "sum(@models)", "warming up": "sum(@models_warming_up)"},
        ),
        graph(
            "Size of the models",
            "Over all partitions. Machines have no hypergraph of events.",
            {
                "vertices": "sum(@hypergraph_vertices)",
                "hyperedges": "sum(@hypergraph_edges)",
                "labelled events": "sum(@pinned_examples)",
                "entities": "sum(@entities)",
            },
        ),
        graph(
            "Propagation residual",
            "How far verdicts are from having spread through the hypergraph, if any. 0 is settled.",
            {"residual": "max(@propagation_residual)"},
        ),
    ]


def operations():
    worker = "{{instance}} {{worker}}"
    unsaved = "(time() - @snapshot_timestamp_seconds) * (@unsaved_offsets > bool 0)"
    return [
        number("Events a second", "Scored and committed.", rate("events_total"), "ops"),
        number("Lag", "Offsets not yet read.", "sum(@lag)"),
        number("Live partitions", "It should equal the topic's count.", "sum(@partitions)"),
        number("Workers not ready", "/readyz says why.", "sum(1 - @ready)", bad_from=1),
        number("Sinks failing", "/readyz says why.", "sum(@delivery_failing)", bad_from=1),
        number("Oldest snapshot", "Of the models that have since changed.", f"max({unsaved})", "s"),
        graph(
            "Throughput",
            "The feed leaves out other records. A duplicate flow came from a second router.",
            {
                "events": rate("events_total"),
                "other records": rate("other_records_total"),
                "duplicate flows": rate("duplicate_flows_total"),
            },
            "ops",
        ),
        graph("Lag by partition", "Offsets.", {"{{partition}}": "max by (partition) (@lag)"}),
        graph(
            "Latency",
            "From a message's Kafka timestamp to the commit of its result.",
            quantiles("latency_seconds"),
            "s",
        ),
        graph(
            "Rejects",
            "The reject topic holds each.",
            {"{{reason}}": rate("rejects_total", "reason") + " > 0"},
            "ops",
        ),
        graph(
            "Trouble in the input",
            "Late and wild events are still scored. The rest is for want of room.",
            {
                "late": rate("late_events_total"),
                "wild times": rate("wild_times_total"),
                "entities evicted": rate("entity_evictions_total"),
                "peers evicted": rate("peer_evictions_total"),
                "models evicted": rate("model_evictions_total"),
                "values ignored": rate("ignored_values_total"),
                "events unwatched": rate("unwatched_events_total"),
            },
            "ops",
        ),
        graph("Commit time", "Of a transaction.", quantiles("commit_seconds"), "s"),
        graph(
            "Recovery in the last hour",
            "Snapshots, failed transactions and trends, and changes in who owns the partitions.",
            {
                "snapshots": hourly("snapshots_total"),
                "aborts": hourly("aborts_total"),
                "lost pieces of trends": hourly("lost_trend_pieces_total"),
                "{{change}}": hourly("rebalances_total", "change"),
            },
        ),
        graph(
            "CPU",
            "Of each process. A worker can use one core.",
            {worker: "rate(@process_cpu_seconds_total[$__rate_interval])"},
            "percentunit",
        ),
        graph(
            "Memory",
            "Resident, and the part of it that model.memory_mb bounds for each partition.",
            {worker: "@process_resident_memory_bytes", f"{worker}: models": "@model_memory_bytes"},
            "bytes",
        ),
        graph(
            "Deliveries in the last hour",
            "History is of events from before the sink's first start.",
            {
                "{{sink}}": hourly("delivery_records_total", "sink"),
                "{{sink}}: history": hourly("delivery_history_total", "sink"),
            },
        ),
        graph(
            "Sink failures in the last hour",
            "A failed post is tried again. A refused record goes to the reject topic.",
            {
                "{{sink}}: failed": hourly("delivery_failures_total", "sink"),
                "{{sink}}: refused": hourly("delivery_refused_total", "sink"),
            },
        ),
        graph(
            "Delivery lag",
            "Offsets of the alert topic not yet delivered.",
            {"{{sink}}": "sum by (sink) (@delivery_lag)"},
        ),
    ]


def render(name, panels):
    board = (
        dashboard.Dashboard(f"hyperwatch: {name}")
        .uid(f"hyperwatch-{name}")
        .tags(["hyperwatch"])
        .refresh("30s")
        .time("now-3h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(
            dashboard.QueryVariable("topic")
            .datasource(SOURCE)
            .query("label_values(hyperwatch_build_info, topic)")
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        )
    )
    for place, panel in enumerate(panels, 1):
        board.with_panel(panel.id(place))
    plain = json.loads(JSONEncoder().encode(board.build()))
    return json.dumps(plain | {"id": None}, indent=2, sort_keys=True) + "\n"


def dashboards():
    """Return each file's text, by its path."""
    boards = {"detection": detection(), "operations": operations()}
    return {FOLDER / f"{name}.json": render(name, panels) for name, panels in boards.items()}


if __name__ == "__main__":
    for path, text in dashboards().items():
        path.write_text(text, encoding="utf-8")
