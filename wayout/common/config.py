"""The base class and the numeric field types of every settings model."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from wayout.common.errors import InputError, format_suggestion


def _reject_booleans[T](value: T) -> T:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {str(value).lower()}")
    return value


Number = Annotated[float, BeforeValidator(_reject_booleans)]
PositiveFloat = Annotated[Number, Field(gt=0)]
NonNegativeFloat = Annotated[Number, Field(ge=0)]
UnitInterval = Annotated[Number, Field(ge=0, le=1)]
NonNegativeInt = Annotated[int, BeforeValidator(_reject_booleans), Field(ge=0, lt=2**62)]
PositiveInt = Annotated[NonNegativeInt, Field(ge=1)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and cls.model_config["extra"] == "forbid":
            for key in values:
                if key not in cls.model_fields:
                    hint = format_suggestion(str(key), cls.model_fields)
                    raise ValueError(f"unknown key '{key}'; {hint}")
        return values

    @classmethod
    def parse(cls, values: object, source: str) -> Self:
        """Validates `values`; the error names `source`, the key and the cause."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            details = error.errors()[0]
            if details["type"] == "value_error":
                cause = str(details["ctx"]["error"])
            elif details["type"] == "missing":
                cause = "is missing"
            elif details["type"] == "model_type":
                cause = f"expected keys and values, got {details['input']!r:.80}"
            else:
                cause = f"{details['msg'].removeprefix('Input ')}, got {details['input']!r:.80}"
            key = ".".join(map(str, details["loc"]))
            raise InputError(": ".join(filter(None, (source, key, cause)))) from None
