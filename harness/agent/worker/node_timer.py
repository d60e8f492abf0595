"""Times each node of a graph as it is deployed, with nothing to compile. No runtime's wheel has a profiler.

A delegate that takes nothing is handed the runtime's C context. Through that, each node's `invoke` is wrapped in a
timer, and a stand-in for the C++ profiler collects the time of each of XNNPACK's kernels. This leans on the layout of
C structs, so it runs in a worker of its own, and checks what it finds.
"""

from __future__ import annotations

import ctypes
import time
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

_ON_NODE = CFUNCTYPE(c_int, c_void_p, c_void_p)
_GET_NODE = CFUNCTYPE(c_int, c_void_p, c_int, c_void_p, c_void_p)
_ADD_EVENT = CFUNCTYPE(None, c_void_p, c_char_p, c_int, c_uint64, c_int64, c_int64)
_DELEGATE_CODE = 51
_ALLOWS_DYNAMIC_TENSORS = 1
_KERNEL_EVENTS = (4, 8)
_PROFILER_METHODS, _ADD_EVENT_METHOD = 12, 5
_TRUNCATED_NS = 500  # XNNPACK gives whole microseconds, rounded down


# The leading fields of TfLiteContext, TfLiteRegistration, TfLiteNode and TfLiteDelegate, in c/common.h.
class _Context(ctypes.Structure):
    _fields_ = (
        *(("tensor_count", c_size_t), ("get_plan", c_void_p), ("_a", c_void_p * 5), ("get_node", c_void_p)),
        *(("_b", c_void_p), ("threads", c_int), ("_c", c_void_p * 2), ("allows_fp16", c_bool), ("profiler", c_void_p)),
    )


class _Registration(ctypes.Structure):
    _fields_ = (("_a", c_void_p * 3), ("invoke", c_void_p), ("_b", c_void_p), ("code", c_int))


class _Node(ctypes.Structure):
    _fields_ = (("inputs", c_void_p), ("outputs", c_void_p), ("_a", c_void_p * 3), ("parameters", c_void_p))


class _Delegate(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("prepare", _ON_NODE),
        ("_a", c_void_p * 3),
        ("flags", c_int64),
        ("_b", c_void_p * 8),
    )


class NodeTimer:
    def __init__(self, subgraph: int, *, with_kernels: bool) -> None:
        # In the order of their ends: a node's position or a kernel's name, and its nanoseconds.
        self.events: list[tuple[int | bytes, int]] = []
        self._subgraphs_to_skip = subgraph
        self._with_kernels = with_kernels
        self._context = 0
        self._kept: list[object] = []  # C code holds pointers to these
        self._delegate = _Delegate(prepare=_ON_NODE(self._prepare), flags=_ALLOWS_DYNAMIC_TENSORS)

    def _get_native_delegate_pointer(self) -> int:
        """What the interpreter asks of a delegate."""
        return ctypes.addressof(self._delegate)

    def wrap_nodes(self, outputs: set[int]) -> list[tuple[list[int], bool]]:
        """For each node that runs: the operators that it stands for, and whether it is XNNPACK's."""
        plan, nodes, written = c_void_p(), [], set()
        if not self._context or self._get_plan(self._context, ctypes.byref(plan)):
            raise RuntimeError("the runtime did not hand its graph to the timer")
        for position, index in enumerate(_numbers(plan.value)):
            node, registration = POINTER(_Node)(), POINTER(_Registration)()
            if self._get_node(self._context, index, ctypes.byref(node), ctypes.byref(registration)):
                raise RuntimeError("the runtime did not hand a node to the timer")
            is_delegated = registration[0].code == _DELEGATE_CODE
            replaced = _numbers(ctypes.cast(node[0].parameters, POINTER(c_void_p))[1]) if is_delegated else [index]
            nodes.append((replaced, is_delegated))
            written.update(_numbers(node[0].outputs))
            self._wrap(position, registration[0])
        if nodes and not written & outputs:
            raise RuntimeError("the runtime's nodes are not laid out as the timer expects")
        return nodes

    def _prepare(self, address: int, _delegate: int) -> int:
        """Called for each subgraph in turn."""
        if self._subgraphs_to_skip == 0:
            self._context, context = address, _Context.from_address(address)
            # The context's own pointers to these are switched off once this call returns.
            self._get_plan, self._get_node = _ON_NODE(context.get_plan), _GET_NODE(context.get_node)
            if self._with_kernels:
                context.profiler = self._profiler()
        self._subgraphs_to_skip -= 1
        return 0

    def _profiler(self) -> int:
        """An object with the virtual methods of tflite::Profiler, of which only AddEvent does anything."""

        def add_event(_this: int, name: bytes, kind: int, elapsed_us: int, _first: int, _second: int) -> None:
            if kind in _KERNEL_EVENTS:
                self.events.append((name or b"", elapsed_us * 1000 + _TRUNCATED_NS))

        methods: list[Any] = [CFUNCTYPE(c_int)(lambda: 0)] * _PROFILER_METHODS
        methods[_ADD_EVENT_METHOD] = _ADD_EVENT(add_event)
        table = (c_void_p * _PROFILER_METHODS)(*(ctypes.cast(each, c_void_p) for each in methods))
        profiler = c_void_p(ctypes.addressof(table))
        self._kept += [methods, table, profiler]
        return ctypes.addressof(profiler)

    def _wrap(self, position: int, registration: Any) -> None:
        if not registration.invoke:
            raise RuntimeError("a node of the runtime has no plain `invoke` to time")
        invoke, now_ns, add = _ON_NODE(registration.invoke), time.perf_counter_ns, self.events.append

        def timed(context: int, node: int) -> int:
            start_ns = now_ns()
            status: int = invoke(context, node)
            add((position, now_ns() - start_ns))
            return status

        self._kept.append(wrapper := _ON_NODE(timed))
        registration.invoke = ctypes.cast(wrapper, c_void_p)


def _numbers(address: int | None) -> list[int]:
    """Of a TfLiteIntArray."""
    array = ctypes.cast(address or 0, POINTER(c_int))
    return list(array[1 : 1 + array[0]])
