"""An optimizer's state, and the native optimizer that steps it while that is up to date."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import is_

from torch import Tensor

from .. import _native
from ._stepper import Stepper
from ._store import State


class StateKeeper:
    """Holds all that a step changes, so that wrappers such as Lightning's share it."""

    def __init__(self) -> None:
        self.last_step: _native.Step | None = None
        self._state: State = defaultdict(dict)
        self._stepper: Stepper | None = None
        self._arrangement: object = None
        # Whether the user may hold some of the state, and so change it unseen between two steps.
        self._is_lent = False

    def lend(self) -> State:
        self._is_lent = True
        self._close_stepper()
        return self._state

    def replace(self, state: State) -> None:
        self._close_stepper()
        self._state, self._is_lent = defaultdict(dict, state), bool(state)

    def stepper(
        self, arrangement: object, params: Sequence[Tensor], make: Callable[[State], Stepper]
    ) -> Stepper:
        """The last one, unless it was made for another arrangement, `params` or state."""
        if (
            self._stepper is None
            or arrangement != self._arrangement
            or not all(map(is_, params, self._stepper.params))
            or (self._is_lent and self._stepper.store.is_edited())
        ):
            self._close_stepper()
            self._stepper, self._arrangement = make(self._state), arrangement
        return self._stepper

    def _close_stepper(self) -> None:
        if self._stepper is not None:
            self._stepper.close()
            self._stepper = None
