"""What a run takes from earlier ones: answers to start from, and a set to test against."""

from pathlib import Path

from reachlearn.answers import Answers
from reachlearn.config.questions import Backward
from reachlearn.errors import InputError
from reachlearn.outcomes import Outcomes, restrict_to_domain
from reachlearn.results.result import Result
from reachlearn.sets import LearnedSet
from reachlearn.tables import read_outcomes


def _result_over(path: Path, names: list[str]) -> Result:
    from reachlearn.results.store import read_result

    result = read_result(path)
    if result.summary["question"] != "backward" or result.summary["names"] != names:
        raise InputError(f"{path.name} is not a backward result over {', '.join(names)}")
    return result


def read_earlier_outcomes(path: Path, question: Backward) -> Outcomes:
    """Return the rows of a table or a result file that lie in the domain."""
    if path.suffix.lower() not in (".h5", ".hdf5"):
        return read_outcomes(path, question.domain)
    result = _result_over(path, list(question.ranged))
    for name, (value, _) in result.config["backward"]["domain"].items():
        if name not in question.ranged and question.domain.get(name, (value,))[0] != value:
            raise InputError(f"{path.name} has its answers at {name} = {value:g}, not {question.domain[name][0]:g}")
    samples = result.read_table("samples", 0)
    answers = Answers(samples["labels"], samples["margins"], samples["reasons"])
    return restrict_to_domain(path.name, dict(zip(question.ranged, samples["points"].T)), answers, question.domain)


def earlier_set(path: Path, names: list[str]) -> LearnedSet:
    return _result_over(path, names).inner
