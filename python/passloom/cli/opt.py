"""`passloom-opt`: mlir-opt with Python passes."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path

from mlir import ir

from passloom.cli.command import run_command
from passloom.cli.expectations import AUTOMATIC_NOTE, mismatches
from passloom.cli.opt_flags import build_parser, obey_common_flags, parse_flags, steps_of
from passloom.pipeline.contexts import new_context
from passloom.pipeline.instruments import ALL, Printing, Timing
from passloom.pipeline.parsing import parse
from passloom.pipeline.progress import activity
from passloom.pipeline.runner import Runner
from passloom.pipeline.source import CompileError, Source
from passloom.pipeline.steps import MODULE, NestedSteps, Step
from passloom.replacing import replacing
from passloom_plugin.core.diagnostics import collect_diagnostics
from passloom_plugin.core.errors import Diagnostic, PassloomError


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(
        "passloom-opt", lambda: _opt(sys.argv[1:] if arguments is None else arguments)
    )


def _opt(arguments: Sequence[str]) -> bool:
    flags, passes = parse_flags(arguments)
    if obey_common_flags(flags, build_parser()):
        return True
    steps = steps_of(flags.pass_pipeline, passes)
    if flags.dump_pass_pipeline:
        print(NestedSteps(MODULE, steps), file=sys.stderr)

    timing = Timing()
    job = _Job(flags, steps, timing)
    source = Source.from_argument(flags.file)
    parts = source.split(flags.split_input_file) if flags.split_input_file else [source]
    outputs, verdicts = zip(*map(job.process, parts), strict=True)
    output = f"{flags.output_split_marker}\n".encode().join(outputs)
    if flags.output == "-":
        sys.stdout.buffer.write(output)
    elif all(verdicts):
        with replacing(Path(flags.output)) as file:
            file.write(output)
    if flags.mlir_timing:
        print(timing.report(), file=sys.stderr)
    return all(verdicts)


class _Job:
    def __init__(self, flags: Namespace, steps: Sequence[Step], timing: Timing) -> None:
        self._flags, self._timing = flags, timing
        self._context = new_context()
        self._context.allow_unregistered_dialects = flags.allow_unregistered_dialect
        printing = Printing(
            before=[ALL] if flags.mlir_print_ir_before_all else flags.mlir_print_ir_before,
            after=[ALL] if flags.mlir_print_ir_after_all else flags.mlir_print_ir_after,
            only_changed=flags.mlir_print_ir_after_change,
            after_failure=flags.mlir_print_ir_after_failure,
            module_scope=flags.mlir_print_ir_module_scope,
            debug_info=flags.mlir_print_debuginfo,
            generic=flags.mlir_print_op_generic,
            largest_elements=flags.mlir_elide_elementsattrs_if_larger,
        )
        self._run = Runner(self._context, printing, timing, flags.verify_each).prepare(steps)

    def process(self, source: Source) -> tuple[bytes, bool]:
        """The output for one part of the input, and whether that part succeeded."""
        mode = self._flags.verify_diagnostics
        diagnostics: list[Diagnostic] = []

        def show(diagnostic: Diagnostic) -> None:
            if not self._flags.mlir_print_op_on_diagnostic:
                notes = (n for n in diagnostic.notes if not n.message.startswith(AUTOMATIC_NOTE))
                diagnostic = replace(diagnostic, notes=tuple(notes))
            print(source.render(diagnostic), file=sys.stderr)

        output, succeeded, handle = b"", False, diagnostics.append if mode else show
        try:
            with collect_diagnostics(self._context, lambda each: handle(source.locate(each))):
                output, succeeded = self._transform(source), True
        except CompileError:
            pass  # Its diagnostics have been reported.
        if not mode:
            return output, succeeded
        problems = list(mismatches(source, diagnostics, only_expected=mode == "only-expected"))
        for problem in problems:
            show(problem)
        return output, not problems

    def _transform(self, source: Source) -> bytes:
        with self._timing.measure("Parser"), activity("MLIR's parser"):
            module = parse(source, self._context)
        self._run(module.operation)
        with self._timing.measure("Output"):
            return self._serialize(module.operation)

    def _serialize(self, module: ir.Operation) -> bytes:
        flags, output = self._flags, BytesIO()
        if flags.emit_bytecode:
            try:
                module.write_bytecode(output, flags.emit_bytecode_version)
            except ValueError as error:
                raise PassloomError(str(error)) from None
            return output.getvalue()
        module.print(
            file=output,
            binary=True,
            large_elements_limit=flags.mlir_elide_elementsattrs_if_larger,
            enable_debug_info=flags.mlir_print_debuginfo,
            pretty_debug_info=flags.mlir_pretty_debuginfo,
            print_generic_op_form=flags.mlir_print_op_generic,
            use_local_scope=flags.mlir_print_local_scope,
            use_name_loc_as_prefix=flags.mlir_use_nameloc_as_prefix,
            skip_regions=flags.mlir_print_skip_regions,
        )
        return output.getvalue() + b"\n"
