"""Classifies posts in batches, and retries those that the model's response omits."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from monitor.config.keys import MODEL_KEY_VARIABLE
from monitor.config.settings import Watch
from monitor.labels import deduplication, prompts
from monitor.labels.deduplication import DuplicateGroup
from monitor.llm.model_run import ModelError
from monitor.llm.model_runner import ModelRunner
from monitor.spend.ledger import Payers
from monitor.spend.money import Purpose
from monitor.store.archive import post_store, review_store
from monitor.store.archive.classification import Classification
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Database

MAX_BATCH_POSTS = 100  # their output uses about a fifth of MAX_OUTPUT_TOKENS
_MAX_BATCH_BYTES = 40_000
_MAX_ATTEMPTS = 3
_MAX_REQUESTS_PER_BATCH = 16  # enough bisections to isolate one post in a full batch
_PARENT_LOOKUP_SIZE = 1000
_PROBE_POST = ("someone", "Good morning")  # the author and the text


class ClassifiedGroup(NamedTuple):
    group: DuplicateGroup
    classification: Classification


class _Request(NamedTuple):
    groups: Sequence[DuplicateGroup]
    remaining_attempts: int


class Classifier:
    def __init__(
        self, database: Database, runner: ModelRunner, model: str, watch: Watch, payers: Payers
    ) -> None:
        self._database = database
        self._runner = runner
        self._model = model
        self._watch = watch
        self._payers = payers
        corrected = review_store.list_corrected(database, watch.name, prompts.MAX_EXAMPLE_COUNT)
        # Without `about`, the model cannot classify a post as irrelevant.
        self.examples = [match for match in corrected if match.is_relevant or watch.about]
        self._examples_text = prompts.format_examples(self.examples, watch)
        self._system_prompt = prompts.build_system_prompt(watch)

    def group_matches(self, matches: Sequence[MatchedPost]) -> list[DuplicateGroup]:
        """Group the duplicates in `matches`, and add its stored parent to each reply."""
        parent_ids = {match.post.reply_to_id for match in matches} - {0}
        with self._database.read() as connection:
            parents = {
                post.id: post
                for post_ids in batched(parent_ids, _PARENT_LOOKUP_SIZE, strict=False)
                for post in post_store.get_posts(connection, post_ids)
            }
        prompt_key = "\n".join([self._model, self._system_prompt, self._examples_text])
        return deduplication.group_duplicates(matches, parents, prompt_key)

    def classify_matches(self, matches: Sequence[MatchedPost]) -> dict[int, Classification]:
        """Return classifications by match id, without storing them."""
        return {
            match_id: classification
            for results in self.classify_groups(self.group_matches(matches))
            for group, classification in results
            for match_id in group.match_ids
        }

    def classify_groups(self, groups: Sequence[DuplicateGroup]) -> Iterator[list[ClassifiedGroup]]:
        """Yield the results of each response. Raises ModelError or OverBudgetError."""
        for batch in _split_batches(groups):
            yield from self._classify_batch(batch)

    def check_model(self) -> None:
        """Classify a harmless probe post. Raises ModelError or OverBudgetError on failure."""
        self._classify_posts([_PROBE_POST])

    def _classify_batch(self, batch: Sequence[DuplicateGroup]) -> Iterator[list[ClassifiedGroup]]:
        requests = deque([_Request(batch, _MAX_ATTEMPTS)])
        for _ in range(_MAX_REQUESTS_PER_BATCH):
            if not requests:
                return
            groups, remaining_attempts = requests.popleft()
            classifications = self._try_classify_posts(
                [(group.post.author, group.text) for group in groups]
            )
            yield [
                ClassifiedGroup(groups[index], classification)
                for index, classification in classifications.items()
            ]
            omitted = [group for index, group in enumerate(groups) if index not in classifications]
            if not classifications and len(groups) > 1:
                # One post can make the model refuse the whole batch, so bisect it.
                middle = len(groups) // 2
                requests.append(_Request(groups[:middle], remaining_attempts))
                requests.append(_Request(groups[middle:], remaining_attempts))
            elif omitted and remaining_attempts > 1:
                requests.append(_Request(omitted, remaining_attempts - 1))

    def _try_classify_posts(self, posts: Sequence[tuple[str, str]]) -> dict[int, Classification]:
        """Return classifications by index in `posts`, or none if the model refuses them.

        The SDK reports a refusal and an outage alike, so a probe request distinguishes them.
        """
        try:
            return self._classify_posts(posts)
        except ModelError as error:
            if error.is_fatal:
                raise
        self.check_model()
        return {}

    def _classify_posts(self, posts: Sequence[tuple[str, str]]) -> dict[int, Classification]:
        if not self._runner.is_available:
            raise ModelError(
                f"{MODEL_KEY_VARIABLE} is not set, and labels need it.", needs_user=True
            )
        answer = self._runner.request_structured_output(
            self._model,
            self._system_prompt,
            prompts.build_user_prompt(self._examples_text, posts),
            prompts.ClassifierOutput,
            self._payers,
            Purpose.LABELS,
        )
        return prompts.parse_classifications(answer, self._watch, len(posts))


def _split_batches(groups: Sequence[DuplicateGroup]) -> Iterator[list[DuplicateGroup]]:
    batch: list[DuplicateGroup] = []
    batch_bytes = 0
    for group in groups:
        batch.append(group)
        batch_bytes += len(group.text.encode())
        if len(batch) == MAX_BATCH_POSTS or batch_bytes >= _MAX_BATCH_BYTES:
            yield batch
            batch = []
            batch_bytes = 0
    if batch:
        yield batch
