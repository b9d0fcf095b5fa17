"""Diagnosis of model API errors."""

from monitor.llm import api_errors


def test_diagnosis_names_the_cloud_provider():
    diagnosis = api_errors.diagnose_api_error(403, "Forbidden", {"CLAUDE_CODE_USE_BEDROCK": "1"})
    assert diagnosis.message.startswith("Amazon Bedrock refuses access")
    assert diagnosis.needs_user
