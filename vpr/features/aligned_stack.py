"""numba's compiler, with each kernel's stack frame aligned to a cache line.

Otherwise a spilled vector register straddles two pages at some depths of the stack, and the kernel takes half
as long again. A thread other than the main one has the same depth in every run, so its bad luck would last.
"""

from typing import Any

from numba.core import compiler, compiler_machinery, lowering, typed_passes

_register: Any = compiler_machinery.register_pass  # It has no annotations.
_CACHE_LINE = 64


class _Lower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.alignstack = _CACHE_LINE
        self.function.attributes.add("uwtable")  # Harmless. llvmlite writes no alignment without some flag.


@_register(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "vpr_aligned_lowering"
    lowering_class = _Lower


class AlignedStack(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, name)
            for step, name in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
