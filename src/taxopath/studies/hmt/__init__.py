"""The experiments of the proposal paper (HMT), on any data: which models to train, and the report on them."""

from collections.abc import Collection, Mapping
from typing import Any

from taxopath.studies.hmt import predictions
from taxopath.studies.hmt.claims import claims
from taxopath.studies.hmt.findings import DEFAULTS, HMT, PAPER, SEEDS, SWEPT, VALUES, Finding, Sweep
from taxopath.studies.hmt.sections import SECTIONS, data_section, sensitivity_section, training_section
from taxopath.studies.report import Report, recipe
from taxopath.studies.runner import Job, Runner
from taxopath.studies.splits import Split, sample
from taxopath.studies.trials import Trial, deal_settings

#: A sensitivity run gets this share of the budget.
SWEEP_SHARE = 0.25


def reproduce(
    split: Split,
    studies: Collection[int],
    budget: float,
    sample_rows: int,
    settings: Mapping[str, Any] | None,
    seed: int,
    runner: Runner,
    report: Report,
) -> dict[str, Any]:
    own = deal_settings(list(PAPER.values()), settings)

    def trial(method: str, preset: bool) -> Trial:
        return Trial.budgeted(method, budget, {"preset": "paper"} | own[method] if preset else {}, seed)

    models = {HMT: Job(trial("hmt", True), split, predictions.WITH_EXPERT)}
    models |= {name: Job(trial(method, False), split, predictions.AS_ANSWERED) for name, method in DEFAULTS.items()}
    if {1, 3, 4} & set(studies):
        rivals = {name: method for name, method in PAPER.items() if name != HMT}
        models |= {name: Job(trial(method, True), split, predictions.AS_PUBLISHED) for name, method in rivals.items()}
    if set(studies) == {5}:
        models = {}

    # The sensitivity study chooses among settings, so validation rows stand in for its test rows.
    judged = sample(split.valid, predictions.TUNING_ROWS)
    small = Split(split.taxonomy, sample(split.train, sample_rows), judged, judged)

    def variant(change: dict[str, int], shift: int = 0) -> Job:
        given = {"preset": "paper", "minutes": budget * SWEEP_SHARE} | own["hmt"] | change
        return Job(Trial.of("hmt", given, (seed + shift) % 2**32), small, predictions.BRIEFLY)

    seeds = [variant({}, shift) for shift in range(SEEDS) if 5 in studies]
    swept = {(name, value): variant({name: value}) for name in SWEPT for value in VALUES if 5 in studies}
    jobs = list(dict.fromkeys([*models.values(), *seeds, *swept.values()]))
    results = runner.run(jobs)

    records = results.records
    done = {name: records[models[name]] for name in (*PAPER, *DEFAULTS) if models.get(name) in records}
    findings = Finding.of_each(split, done)
    on_sample = Finding.of_each(small, {job: records[job] for job in jobs if job.split is small and job in records})
    sweep = Sweep(
        small,
        {point: on_sample[job] for point, job in swept.items() if job in on_sample},
        [on_sample[job] for job in seeds if job in on_sample],
    )
    report.say(
        f"The paper's nine models have {recipe(settings)}, and each network had {budget:g} min for its "
        f"training steps. Beside them stand `hmt` and `linear` as Taxopath ships them. The seed is {seed}."
        if models
        else f"HMT has {recipe(settings)}. The seed is {seed}."
    )
    data_section(report, split)
    training_section(report, findings)
    for number in sorted(studies):
        if number == 5:
            sensitivity_section(report, sweep)
        elif findings:
            SECTIONS[number](report, findings)
    report.say(
        "## The paper's claims",
        "The difference is positive where the data agree with the claim. Its 95 % interval comes from a paired "
        "bootstrap over the rows, so it leaves out the noise of training, which only study 5 measures and adds. "
        "A claim to be the best is set against the strongest rival."
        + " With a single field, HMT-CONCAT has no field types to ignore."
        * (split.train.texts.width == 1),
    )
    report.table("claims", [claim for claim in claims(findings, sweep) if claim["Study"] in studies])
    return report.finish(results, len(jobs))
