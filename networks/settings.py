"""The base of settings that are read from files: architectures, preprocessing and recipes."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError


class Settings(BaseModel):
    """Frozen and validated. A misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any, source: str) -> Self:
        """Validate `values`, and name `source` and the first bad key if that fails."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "its content"
            raise ValueError(f"In {source}, {where}: {fault['msg']}.") from None
