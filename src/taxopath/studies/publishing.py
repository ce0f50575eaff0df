"""Send runs' settings and figures to Weights & Biases, and nothing else."""

import logging
import os
from pathlib import Path
from typing import Any

from taxopath.errors import TaxopathError
from taxopath.runtime.extras import require_extras

logger = logging.getLogger(__name__)
#: Left alone, its client also takes the console, the command line, the code and facts about the machine.
_PRIVATE: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "host": "",
    "program": "taxopath",
    "save_code": False,
    "silent": True,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


class Publisher:
    def __init__(self, project: str, folder: Path | None) -> None:
        require_extras("Logging to Weights & Biases", "wandb")
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb

        self._folder = folder
        try:
            self._settings = wandb.Settings(project=project, **_PRIVATE)
            if wandb.setup(self._settings).settings.mode == "online":
                wandb.login(verify=False)
        except (wandb.Error, ValueError):
            raise TaxopathError(
                f'Weights & Biases cannot take the project "{project}". Check its name, and run `wandb login` or set '
                "WANDB_MODE=offline."
            ) from None

    def __call__(self, config: dict[str, Any], figures: dict[str, Any]) -> None:
        import wandb

        try:
            with wandb.init(dir=self._folder, config=config, reinit="create_new", settings=self._settings) as run:
                run.log(figures)
        except wandb.Error as error:
            logger.warning("The run did not reach Weights & Biases: %s", error)
