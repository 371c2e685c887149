"""A run's config, as other packages import it.

`settings` declares RunConfig, `rules` checks a value, and `config_files` reads and writes YAML.
"""

from tfbert._config.config_files import (
    make_config,
    over_stored_run,
    read_settings,
    require_format,
    to_yaml,
    with_its_own_rules,
)
from tfbert._config.rules import Rule
from tfbert._config.settings import (
    DATA,
    DEFAULTS,
    FILE_READING,
    FITTING,
    LOGGING,
    PREPROCESSING,
    READING,
    RULES,
    RUNTIME,
    NotGiven,
    RunConfig,
    checked,
    refuse_unknown,
)

__all__ = [
    "DATA",
    "DEFAULTS",
    "FILE_READING",
    "FITTING",
    "LOGGING",
    "PREPROCESSING",
    "READING",
    "RULES",
    "RUNTIME",
    "NotGiven",
    "Rule",
    "RunConfig",
    "checked",
    "make_config",
    "over_stored_run",
    "read_settings",
    "refuse_unknown",
    "require_format",
    "to_yaml",
    "with_its_own_rules",
]
