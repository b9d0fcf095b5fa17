"""The `--evaluate` mode of `label`."""

from dataclasses import asdict

from monitor.cli import options
from monitor.cli.output import print_json, print_stderr, print_stdout, print_table
from monitor.config.loader import Config
from monitor.config.settings import Watch
from monitor.errors import TweetwatchError
from monitor.labels import evaluation
from monitor.labels.classifier import Classifier
from monitor.labels.cost_estimates import estimate_history_cost
from monitor.labels.evaluation import ClassScore
from monitor.spend.money import MICROS_PER_USD
from monitor.store.archive import review_store
from monitor.text import format_count, format_usd
from monitor.times import TimeRange

# With 30 posts, the 95% confidence interval of a ratio is still up to 18 points to each side.
_MIN_RELIABLE_COUNT = 30


def evaluate_watch(
    config: Config, watch: Watch, time_range: TimeRange, *, yes: bool, as_json: bool
) -> None:
    """Classify the reviewed posts again, without storing the results, and print the scores."""
    database = options.open_database(config)
    model = config.settings.labelling.model
    runner = options.create_model_runner(config, database)
    classifier = Classifier(database, runner, model, watch, payers={watch.name: 1})
    reviewed = review_store.list_reviewed(database, watch.name, time_range)
    held_out = evaluation.exclude_examples(reviewed, classifier.examples)
    excluded_count = len(reviewed) - len(held_out)
    if not held_out:
        raise TweetwatchError(
            f"{watch.name} has no reviewed posts to evaluate, apart from {excluded_count} used as "
            "examples. `tweetwatch review` collects them."
        )
    usd = estimate_history_cost(watch, model, len(held_out)) / MICROS_PER_USD
    post_count_text = format_count(len(held_out), "reviewed post")
    print_stderr(f"This classifies {post_count_text} again, for about {format_usd(usd)}.")
    options.require_confirmation("Continue?", yes)
    predictions = classifier.classify_matches(held_out)
    scores = evaluation.compute_scores(watch, held_out, predictions)
    unanswered_count = len(held_out) - len(predictions)
    if as_json:
        print_json(
            {
                "model": model,
                "posts": len(held_out),
                "excluded_examples": excluded_count,
                "unanswered": unanswered_count,
                "classes": [
                    asdict(score) | {"precision": score.precision, "recall": score.recall}
                    for score in scores
                ],
            }
        )
        return
    print_table(
        ["kind", "class", "precision", "recall"], map(_format_row, scores), text_column_count=2
    )
    print_stdout(f"\nBased on {post_count_text}, leaving out {excluded_count} used as examples.")
    if unanswered_count:
        print_stdout(f"{model} gave no valid answer for {unanswered_count:,} of them.")
    if names := [score.name for score in scores if score.expected_count < _MIN_RELIABLE_COUNT]:
        print_stdout(
            f"Too few to rely on: under {_MIN_RELIABLE_COUNT} posts for {', '.join(names)}. "
            "`tweetwatch review` adds more."
        )


def _format_row(score: ClassScore) -> list[str]:
    ratios = [
        f"{score.true_positive_count / total:.0%} of {total:,}" if total else "-"
        for total in (score.predicted_count, score.expected_count)
    ]
    return [score.kind, score.name, *ratios]
