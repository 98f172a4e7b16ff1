"""Every command. Each imports what it needs when it runs, so that `--help` is instant."""

import json
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(
    help="Learn where a black-box system can go, and from where it reaches a target.\n\n"
    "Start with: reachlearn init pin && reachlearn run pin.yaml",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config.")]
ResultFile = Annotated[Path, typer.Argument(metavar="FILE", help="A result file.")]
PointsFile = Annotated[Path | None, typer.Argument(metavar="[POINTS.csv]", help="Columns by name; - for stdin.")]
Points = Annotated[list[str] | None, typer.Option("--point", "-p", help="A point, as x1=0.3,x2=0 or 0.3,0.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Default: the next free name.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config entry.")]
At = Annotated[int | None, typer.Option("--at", help="A forward step. Default: the last.")]


@app.callback()
def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    pass


def _print(data: dict[str, Any], as_json: bool, render: Callable[[dict[str, Any]], str]) -> None:
    print(json.dumps(data, indent=2) if as_json else render(data))


def _conclude(job: Callable[[Any], Any], as_json: bool) -> None:
    """Run a job under a progress bar, print its summary, and exit with its status."""
    from reachlearn.cli.progress import progress_bar
    from reachlearn.experiment.running import Interrupted
    from reachlearn.report.text import summary_text

    try:
        with progress_bar() as progress:
            summary = job(progress).summary
    except Interrupted as stop:
        summary = stop.result.summary
    _print(summary, as_json, summary_text)
    failed = summary["unmet"] or summary["status"] == "uncertified"
    raise typer.Exit(130 if summary["status"] == "interrupted" else 1 if failed else 0)


@app.command()
def init(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None, force: Force = False) -> None:
    """Write a shipped config and its files here; without a name, list them."""
    from reachlearn import examples

    if name is None:
        titles = examples.titles()
        print("\n".join(f"{key:{max(map(len, titles))}}  {title}" for key, title in titles.items()))
    else:
        written = examples.write(name, Path(), force)
        print(f"Wrote {', '.join(map(str, written))}. Next: reachlearn run {written[0]}")


@app.command()
def check(
    config: ConfigFile,
    no_call: Annotated[bool, typer.Option("--no-call", help="Make no trial call.")] = False,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Validate a config, make one trial call, and print the plan."""
    from reachlearn.experiment import trial
    from reachlearn.experiment.plan import prepare
    from reachlearn.report.text import plan_text

    _print(trial.check(prepare(config, sets or ()), not no_call), as_json, plan_text)


@app.command()
def run(
    config: ConfigFile, output: Output = None, sets: Sets = None, force: Force = False, as_json: Json = False
) -> None:
    """Learn the set that a config asks for."""
    from reachlearn.experiment.plan import prepare

    plan = prepare(config, sets or ())
    from reachlearn.experiment import running

    _conclude(lambda progress: running.run(plan, output, force, progress), as_json)


@app.command()
def resume(
    file: ResultFile,
    budget: Annotated[int | None, typer.Option(help="Extend the run to this many calls in all.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Ask the unknown points again.")] = False,
    workers: Annotated[str | None, typer.Option(help="A number of processes, or a Dask address.")] = None,
    config: Annotated[Path | None, typer.Option(help="The run's config, if it has moved with its files.")] = None,
    as_json: Json = False,
) -> None:
    """Go on after a stop, or extend a finished run."""
    from reachlearn.experiment import resuming

    _conclude(lambda progress: resuming.resume(file, budget, retry, workers, config, progress), as_json)


@app.command()
def compare(
    config: ConfigFile,
    vary: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B,C", help="Values to try for an entry.")] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each variant.")] = 3,
    output: Output = None,
    csv: Annotated[Path | None, typer.Option(help="Also write the table as CSV.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Also write the table as Markdown.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw the learning curves.")] = None,
    sets: Sets = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run variants of a config over several seeds, against one reference."""
    from reachlearn.cli.arguments import varied
    from reachlearn.cli.progress import progress_bar
    from reachlearn.experiment import comparison
    from reachlearn.report import comparisons

    extras = [path for path in (csv, markdown, plot) if path]
    if plot:
        from reachlearn.report.plots import check_figure_name

        check_figure_name(plot)
    try:
        with progress_bar() as progress:
            table = comparison.compare(config, sets or (), varied(vary or []), seeds, output, force, progress, extras)
    except KeyboardInterrupt as stop:
        print(f"Interrupted; {stop}", file=sys.stderr)
        raise typer.Exit(130) from None
    _print(table, as_json, comparisons.table_text)
    comparisons.write(table, csv, markdown, plot)
    raise typer.Exit(1 if table["unmet"] else 0)


@app.command()
def show(file: ResultFile, as_json: Json = False) -> None:
    """Print a result's summary again."""
    from reachlearn.report.comparisons import table_text
    from reachlearn.report.text import summary_text
    from reachlearn.results.journal import journal_path
    from reachlearn.results.store import read_summary

    if journal_path(file).exists():
        from reachlearn.experiment.resuming import load

        summary = load(file).summary
    else:
        summary = read_summary(file)
    _print(summary, as_json, table_text if "variants" in summary else summary_text)


@app.command()
def query(
    file: ResultFile, table: PointsFile = None, point: Points = None, at: At = None, as_json: Json = False
) -> None:
    """Say of each point whether it is in the set, as CSV."""
    from reachlearn.cli.arguments import point_blocks
    from reachlearn.report.queries import chosen_set, print_answers
    from reachlearn.results.store import read_result

    result = read_result(file)
    blocks = point_blocks(chosen_set(result, True, at).names, table, point or [])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # a reader such as `head` may leave early
    print_answers(result, at, (points for points, _ in blocks), as_json, sys.stdout)


@app.command()
def simulate(
    config: ConfigFile,
    table: PointsFile = None,
    point: Points = None,
    counterexample: Annotated[Path | None, typer.Option(metavar="FILE", help="Replay a result's worst run.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the trajectories as CSV.")] = None,
    sets: Sets = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Ask the oracle itself about points: reason, trajectory and inputs."""
    from reachlearn.cli.arguments import read_points_to_simulate
    from reachlearn.experiment import trial
    from reachlearn.experiment.plan import prepare
    from reachlearn.files import choose_output
    from reachlearn.report import simulations

    plan = prepare(config, sets or ())
    if output:
        choose_output(output, output, force, needed=[*plan.inputs, table, counterexample])
    if counterexample:
        from reachlearn.results.store import read_result

        points, answers = trial.replay_counterexample(plan, read_result(counterexample))
    else:
        points, indexes = read_points_to_simulate(plan.names, table, point or [])
        answers = trial.simulate(plan, points, indexes)
    runs = simulations.as_data(plan.names, points, answers, plan.system)
    _print(runs, as_json, simulations.as_text)
    if output:
        simulations.write_csv(runs, output)


@app.command()
def plot(
    file: ResultFile,
    output: Output = None,
    kind: Annotated[
        str | None, typer.Option(help="set, batches, bands, pairs, surface, pr, learning, balance or disagreement.")
    ] = None,
    axes: Annotated[str | None, typer.Option(metavar="X,Y[,Z]", help="The states on the axes.")] = None,
    slice_at: Annotated[
        str | None, typer.Option("--slice", metavar="NAME=V,...", help="Cut at these values, or at 'mean'.")
    ] = None,
    project: Annotated[bool, typer.Option("--project", help="Project the other states out.")] = False,
    at: At = None,
    force: Force = False,
) -> None:
    """Draw a result as PNG, SVG or PDF."""
    from reachlearn.cli.arguments import assignments
    from reachlearn.files import choose_output
    from reachlearn.report.plots import save_plot

    path = choose_output(output, Path(f"{file.stem}{f'-{kind}' if kind else ''}.png"), force, needed=[file])
    names = axes and [name.strip() for name in axes.split(",")]
    cut = None if slice_at is None else {} if slice_at == "mean" else assignments(slice_at)
    save_plot(file, path, kind=kind, axes=names, slice=cut, project=project, at=at)
    print(f"Wrote {path}")


@app.command()
def report(file: ResultFile, output: Output = None, force: Force = False) -> None:
    """Write one HTML page that works offline."""
    from reachlearn.files import choose_output
    from reachlearn.report.page import write_page
    from reachlearn.results.store import read_result

    path = choose_output(output, Path(f"{file.stem}.html"), force, needed=[file])
    write_page(read_result(file), path)
    print(f"Wrote {path}")


@app.command()
def export(
    file: ResultFile,
    to: Annotated[str, typer.Option(metavar="casadi|c|csv", help="The form to write.")],
    output: Output = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="The estimate, not the inner set.")] = False,
    at: At = None,
    force: Force = False,
) -> None:
    """Write a set as a function that is zero or more inside, or as tables."""
    from reachlearn.report.exports import export as write
    from reachlearn.results.store import read_result

    print(f"Wrote {', '.join(map(str, write(read_result(file), to, output, estimate, at, force)))}")


@app.command()
def ask(file: ResultFile, as_json: Json = False) -> None:
    """Print the points that a manual run is waiting for, as CSV to fill in."""
    from reachlearn.experiment.manual import get_pending_points
    from reachlearn.report.sheets import get_unused_name
    from reachlearn.tables import write_rows

    names, waiting = get_pending_points(file)
    id_column, answer_column = get_unused_name("id", names), get_unused_name("answer", names)
    if as_json:
        points = [{id_column: key, **dict(zip(names, row.tolist()))} for key, row in waiting.items()]
        print(json.dumps({"points": points}))
        return
    rows = ([key, *row.tolist(), ""] for key, row in waiting.items())
    write_rows(sys.stdout, [[id_column, *names, answer_column], *rows])
    if not waiting:
        print("No point is waiting for an answer.", file=sys.stderr)


@app.command()
def tell(
    file: ResultFile,
    answers: Annotated[Path, typer.Argument(metavar="ANSWERS.csv", help="Columns id and answer; - for stdin.")],
    as_json: Json = False,
) -> None:
    """Give a manual run its outcomes. Some now and some later is fine, and so is a correction."""
    from reachlearn.cli.arguments import read_told_labels
    from reachlearn.experiment import manual

    labels, coordinates = read_told_labels(answers, manual.get_pending_points(file)[0])
    _conclude(lambda progress: manual.tell(file, labels, coordinates, progress), as_json)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a config, for an editor's completion."""
    from reachlearn.experiment.schema import config_schema

    print(json.dumps(config_schema(), indent=1))
