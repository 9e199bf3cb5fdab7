"""The shell commands that compile one shader, and run one of its cases, without xrun."""

import shlex

from xrun.errors import XrunError
from xrun.platforms.languages import C
from xrun.platforms.loader import LIBRARY_PATH
from xrun.suites.arrays.model import one_call
from xrun.suites.arrays.plan import ArrayPlan
from xrun.suites.arrays.reproducing import run_with_harness
from xrun.suites.script import ReproScript, Setting, compiler
from xrun.suites.shaders.fitting import layouts_of
from xrun.suites.shaders.host import HOST, HOST_FLAGS, device_env, include_folder, libraries_of, library_env
from xrun.suites.shaders.model import Shader
from xrun.suites.shaders.running import compilation_of, compiled_for, env_for, probed_for


def write_shader_script(script: ReproScript, plan: ArrayPlan, shader: Shader) -> None:
    context = script.context
    session, cell, setup = context.session, context.job.cell, context.setup
    (compiled,) = compiled_for(context, [shader])
    compilation = compilation_of(context, shader) if isinstance(compiled, XrunError) else compiled.compilation
    script.files |= {f"source/{name}": text for name, text in (compilation.copies or compilation.sources.files).items()}
    script.build += ['OUT="$WORK/written.spv" TREE=. AWK=../..', *compilation.unoptimised()]
    if isinstance(compiled, XrunError):
        return
    probed = probed_for(context)
    script.build.append('IN="$OUT" OUT="$WORK/shader.spv"')
    script.build += compilation.finished(compiled.written, watch=bool(probed.loop_limit))
    script.build.append(
        f'{compiler(C)} ../../host.c -idirafter "$VULKAN_HEADERS" {shlex.join(HOST_FLAGS)} -o ../program'
    )
    script.files |= {each.name: each for each in (HOST, *compilation.awk_scripts(watch=bool(probed.loop_limit)))}
    script.settings["VULKAN_HEADERS"] = Setting("/usr/include", str(include_folder(session, cell, setup)))
    here = (
        library_env(session, cell, setup.builder) if setup.runner is setup.builder or not setup.toolchain.prefix else {}
    )
    for name, file in libraries_of(cell).items():
        # The system's loader finds a library by its name alone, unless it lies in a folder of its own.
        script.settings[name] = Setting(f"/usr/lib/{file.name}" if "/" in file.name else file.name, here.get(name, ""))
    script.settings["VULKAN_LIBRARIES"] = Setting("", here.get(LIBRARY_PATH, ""))
    script.tool_packages += [*(file.package for file in libraries_of(cell).values()), "libvulkan-dev"]
    script.build.append(f"export {' '.join(libraries_of(cell))}")
    script.build.append(f'[ -z "$VULKAN_LIBRARIES" ] || export {LIBRARY_PATH}="$VULKAN_LIBRARIES"')
    layout = layouts_of(shader, compiled.interface, [one_call(plan.records[script.case])])[script.case]
    env = {**device_env(cell), **env_for(probed, compiled, layout), "XRUN_VK_SHADER": "../shader.spv"}
    script.export({name: value for name, value in env.items() if value})
    run_with_harness(script, plan, "")
