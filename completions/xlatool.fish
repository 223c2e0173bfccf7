# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_xlatool_global_optspecs
    string join \n v/verbose offline max-module-size= max-array-size= h/help V/version
end

function __fish_xlatool_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_xlatool_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_xlatool_using_subcommand
    set -l cmd (__fish_xlatool_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c xlatool -n "__fish_xlatool_needs_command" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_needs_command" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_needs_command" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_needs_command" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_needs_command" -s h -l help -d 'Print help'
complete -c xlatool -n "__fish_xlatool_needs_command" -s V -l version -d 'Print version'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "run" -d 'Compile and run a module, and show its results and timings'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "capture" -d 'Run a command, and record the JAX programs of its Python processes with their arrays'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "compile" -d 'Compile a module for a device or a target, without running it'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "bench" -d 'Time many modules on many devices, against a baseline'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "lint" -d 'Name the lines that make a program slow or large, and what to write there'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "speedup" -d 'Make a program faster with rewrites and XLA\'s flags, and keep only what measures faster'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "apply" -d 'Run a command with the faster programs that `speedup` found for it'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "tune" -d 'Search XLA\'s flags for a faster executable with the same results'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "memory" -d 'Show a program\'s peak memory on one device, the buffers that make it, and their source lines'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "compare" -d 'Say whether two modules, devices, releases or sets of flags agree, and which is faster and why'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "bisect" -d 'Find the pass, flag or jaxlib release that changes a check\'s result'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "reduce" -d 'Shrink a module for as long as it still shows a bug'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "inspect" -d 'Show a module\'s signature, opcodes, flops, bytes, custom calls, collectives and fingerprint, the modules of a dump folder, or the compile times and recompilations of a capture'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "graph" -d 'Draw a module, as Graphviz DOT or as one HTML page to explore'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "diff" -d 'Show what changed between two modules, whatever their names, order and metadata'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "verify" -d 'Check modules, and report every error with its place'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "parse" -d 'Read a module and print it, or convert it to another format'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "convert" -d 'Read a module and print it, or convert it to another format'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "opt" -d 'Run passes and patterns over a module, or over every module of a folder'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "extract" -d 'Cut an instruction, a computation or a layer out of a module, as a module that runs by itself'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "calls" -d 'List the custom calls of modules, each with its API version, and the legacy ones in source'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "migrate" -d 'Move custom calls to another API version, and write the trampolines that keep their kernels as they are'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "port" -d 'Rewrite a library\'s source from legacy custom calls to typed FFI, and check it with its own tests'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "trampolines" -d 'Write typed FFI trampolines from a manifest alone, for a library that emits its calls while tracing'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "adopt" -d 'Write and build a package that makes an old JAX library work, unchanged, on today\'s JAX'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "devices" -d 'List plugins, their versions, devices and memory'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "setup" -d 'Install plugins and libraries ahead of time, with your own pip or uv'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "cache" -d 'Show or clear the compilation cache'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "completions" -d 'Print a shell\'s completion script, or write all scripts and the man pages'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -s d -l device -d 'cpu, cuda:N, rocm:N, jax:cpu[@RELEASE], jax:cuda:N[@RELEASE], pjrt:cpu, iree:DRIVER or auto. With several files, one for all or one for each [default: XLATOOL_DEVICE, else cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -s i -l input -d 'An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the next parameter that has none' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l inputs -d 'Take arrays from an npz or safetensors file, by their names, such as p[\'w\'] or p/w. Repeat it for several files' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l infeed -d 'The next array that `infeed` reads' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l recv -d 'The next array that the host gives to `recv` on a channel' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -s o -l output -d 'Write all results into one npz file, under JAX\'s names where they have them' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l output-dir -d 'Write out0.npy, out1.npy, ..., and all that `outfeed` and `send` give, into this folder' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l warmup -d 'Untimed executions [default: 1 with --repeat, else 0]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l repeat -d 'Timed executions [default: 1]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l profile -d 'Show the time of each instruction against the device\'s peaks, and write a trace for Perfetto and `graph --profile`' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l by -d 'Sum the profile\'s times' -r -f -a "op\t'The opcode, a custom call\'s target, or the op that a fusion is built around'
scope\t'The named scopes around an instruction'
line\t'The line of source code'"
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l expect -d 'What a result should be, such as @out0.npy. One for each result, in order, or one @want.npz for all. `_` skips a result' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l reference -d 'Compare the results with those of another device, without --plugin and --xla-flag; or of the program op by op on one device: `unoptimized` in its own types, `exact` in f64' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l rtol -d 'The relative tolerance [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l atol -d 'The absolute tolerance [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l save-repro -d 'Write that instruction into this folder, with its real operands' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l check-determinism -d 'Compare this many executions bit for bit' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l num-nodes -d 'Share the program\'s devices among this many processes [default: the launcher\'s count]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l node-id -d 'This process\'s number, from 0. Node 0 reports and writes the results' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l coordinator -d 'The address on which node 0 listens. It admits the nodes of its own job, as the launcher or XLATOOL_JOB_KEY names it' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l replicas -d 'Run this many replicas, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l partitions -d 'Split it into this many partitions, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l shape -d 'A parameter\'s dimensions, such as 8x128, for symbolic or bounded shapes. Give one for each parameter, in order; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l export-platforms -d 'The platforms of a multi-platform JAX export, in the order of the export' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l seed -d 'The seed of every value that is made up' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l load -d 'A shared library, or py:MODULE, with kernels for custom calls. A target\'s name is its symbol' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l manifest -d 'A manifest that binds custom call targets to kernels' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l timeout -d 'Stop compiling and running after this long, with exit code 4' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l json -d 'Print one JSON object'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l fill-missing -d 'Generate the parameters that were given no array, and JAX\'s captured constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l expect-partial -d 'Leave the results that --expect has no array for unchecked'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l allow-nan -d 'Accept a result that is all NaN on both sides'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l localize -d 'When the reference differs, name the instruction where that starts. With `exact`, rank the source lines by the error that each adds'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l find-nan -d 'When a result has a NaN, name the instruction that makes it, and the overflow behind that'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l find-inf -d 'The same for an infinity'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l simulate -d 'Time one shard of a many-device program on one NVIDIA card. Results and communication are not real'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l fill-elided -d 'Make up the values of constants that were printed as {...}, or that JAX captured'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l skip-callbacks -d 'Run past Python callbacks that return nothing, such as jax.debug.print'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l no-cache -d 'Neither read nor write the compilation cache'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l reoptimize -d 'Undo an optimized module\'s fusions and compile it again. By default it runs as it is'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand run" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand capture" -s o -l output -d 'A new folder, or an earlier capture to replace. Only you can read it' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand capture" -l max-size -d 'Record no more arrays than this' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand capture" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand capture" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand capture" -l on-nan -d 'Check every call, and keep the first that makes a NaN or an infinity. This slows each call'
complete -c xlatool -n "__fish_xlatool_using_subcommand capture" -l no-arrays -d 'Record no arguments, results or large constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand capture" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand capture" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand capture" -s h -l help -d 'Print help'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -s o -l output -d 'Where to write; standard output by default. For hsaco and passes, a folder' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -s d -l device -d 'A device as `run` takes it [default: XLATOOL_DEVICE, else cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -s t -l target -d 'Compile with no card present. With XLA: a card such as h100, or a dump\'s gpu_target_config.pbtxt. With IREE: host, vulkan, sm_90, or an AMD key such as gfx942:xnack-' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l topology -d 'For --target: the number of machines, and of cards in each [default: as many cards as the module needs, eight in each machine]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l emit -d 'What to write [default: executable, or vmfb with IREE]' -r -f -a "executable\t'A file that `xlatool run` takes'
optimized-hlo\t'The module after XLA\'s passes'
llvm\t'The optimized LLVM IR of the kernels'
ptx\t'The PTX of the kernels, on an NVIDIA card'
report\t'Cost, memory use, and each array\'s layout, sharding and memory kind'
passes\t'The passes that change the module. With -o DIR, the module after each, for `diff`'
vmfb\t'An IREE module, which `xlatool run --device iree:DRIVER` takes'
hsaco\t'An AMD code object for each kernel'"
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l replicas -d 'Run this many replicas, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l partitions -d 'Split it into this many partitions, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l shape -d 'A parameter\'s dimensions, such as 8x128, for symbolic or bounded shapes. Give one for each parameter, in order; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l export-platforms -d 'The platforms of a multi-platform JAX export, in the order of the export' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l seed -d 'The seed of every value that is made up' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l load -d 'A shared library, or py:MODULE, with kernels for custom calls. A target\'s name is its symbol' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l manifest -d 'A manifest that binds custom call targets to kernels' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l timeout -d 'Stop compiling and running after this long, with exit code 4' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l time-passes -d 'Show where compiling spends its time: passes, autotuning, and each kernel with its line'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l json -d 'Write the report, the passes or their times as JSON'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l fill-elided -d 'Make up the values of constants that were printed as {...}, or that JAX captured'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l skip-callbacks -d 'Run past Python callbacks that return nothing, such as jax.debug.print'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l no-cache -d 'Neither read nor write the compilation cache'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l reoptimize -d 'Undo an optimized module\'s fusions and compile it again. By default it runs as it is'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand compile" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -s o -l output -d 'Store the results as JSON, for a later --baseline' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -s d -l device -d 'Use these devices in place of the suite\'s' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l baseline -d 'Earlier results to compare with' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l max-ratio -d 'Exit 1 when a benchmark takes more than this many times its baseline, beyond noise' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l format -d 'What to print' -r -f -a "table\t''
markdown\t''
csv\t''
json\t'What -o stores'
github-action-benchmark\t'For github-action-benchmark\'s customSmallerIsBetter'
svg\t'A bar chart'"
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l precision -d 'Sample until the median is known to within this many percent' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l max-time -d 'Stop sampling a benchmark after this long' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l warmup -d 'Untimed executions of each benchmark' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l timeout -d 'Stop compiling and running after this long, with exit code 4' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l allow-missing -d 'Pass even if the suite lacks some of the baseline\'s benchmarks'
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l no-cache -d 'Neither read nor write the compilation cache'
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l reoptimize -d 'Undo an optimized module\'s fusions and compile it again. By default it runs as it is'
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand bench" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l processor -d 'What the program will run on [default: as captured, else cpu]' -r -f -a "cpu\t''
cuda\t'An NVIDIA card'"
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l ignore -d 'Switch these rules off' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l min-gain -d 'Report a rule when following it would make a module at least this many times as fast' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l format -d 'How to show the findings' -r -f -a "text\t''
json\t'One object with `findings`'
github\t'Workflow commands that annotate a pull request'
sarif\t'SARIF 2.1.0, for code scanning'"
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l shape -d 'A parameter\'s dimensions, such as 8x128, to fix StableHLO\'s symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l json -d 'The same as --format json'
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand lint" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -s o -l output -d 'The fastest module, in the form of the input. For a capture, a folder for `apply`' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -s d -l device -d 'The device to measure on [default: XLATOOL_DEVICE, else as captured, else cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l budget -d 'About how long to take, the last comparison included. Ctrl-C keeps the best so far' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l ignore -d 'Leave these rewrites out' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -s i -l input -d 'An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the next parameter that has none' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l inputs -d 'Take arrays from an npz or safetensors file, by their names, such as p[\'w\'] or p/w. Repeat it for several files' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l rtol -d 'The relative tolerance of results [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l atol -d 'The absolute tolerance of results [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l replicas -d 'Run this many replicas, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l partitions -d 'Split it into this many partitions, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l shape -d 'A parameter\'s dimensions, such as 8x128, for symbolic or bounded shapes. Give one for each parameter, in order; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l export-platforms -d 'The platforms of a multi-platform JAX export, in the order of the export' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l seed -d 'The seed of every value that is made up' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l load -d 'A shared library, or py:MODULE, with kernels for custom calls. A target\'s name is its symbol' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l manifest -d 'A manifest that binds custom call targets to kernels' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l timeout -d 'Stop compiling and running after this long, with exit code 4' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l keep-nans -d 'Leave out the rewrites that change how far a NaN or an infinity spreads'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l no-flags -d 'Try only rewrites, and none of XLA\'s flags'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l json -d 'Print one JSON object'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l fill-missing -d 'Generate the parameters that were given no array, and JAX\'s captured constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l allow-nan -d 'Accept a result that is all NaN on both sides'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l fill-elided -d 'Make up the values of constants that were printed as {...}, or that JAX captured'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l skip-callbacks -d 'Run past Python callbacks that return nothing, such as jax.debug.print'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l no-cache -d 'Neither read nor write the compilation cache'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l reoptimize -d 'Undo an optimized module\'s fusions and compile it again. By default it runs as it is'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand speedup" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand apply" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand apply" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand apply" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand apply" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand apply" -s h -l help -d 'Print help'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -s d -l device -d 'The device to tune for [default: XLATOOL_DEVICE, else cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l budget -d 'About how long to take, the last comparison included. Ctrl-C shows the best so far' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l try -d 'Try this setting in place of the built-in list. Repeat it for more settings' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -s o -l output -d 'Write the flags to this file, for --flags-from. After Ctrl-C, a file that exists stays, and they go to FILE.partial' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -s i -l input -d 'An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the next parameter that has none' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l inputs -d 'Take arrays from an npz or safetensors file, by their names, such as p[\'w\'] or p/w. Repeat it for several files' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l rtol -d 'The relative tolerance of results [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l atol -d 'The absolute tolerance of results [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l replicas -d 'Run this many replicas, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l partitions -d 'Split it into this many partitions, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l shape -d 'A parameter\'s dimensions, such as 8x128, for symbolic or bounded shapes. Give one for each parameter, in order; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l export-platforms -d 'The platforms of a multi-platform JAX export, in the order of the export' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l seed -d 'The seed of every value that is made up' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l load -d 'A shared library, or py:MODULE, with kernels for custom calls. A target\'s name is its symbol' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l manifest -d 'A manifest that binds custom call targets to kernels' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l timeout -d 'Stop compiling and running after this long, with exit code 4' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l json -d 'Print one JSON object'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l fill-missing -d 'Generate the parameters that were given no array, and JAX\'s captured constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l allow-nan -d 'Accept a result that is all NaN on both sides'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l fill-elided -d 'Make up the values of constants that were printed as {...}, or that JAX captured'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l skip-callbacks -d 'Run past Python callbacks that return nothing, such as jax.debug.print'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l no-cache -d 'Neither read nor write the compilation cache'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l reoptimize -d 'Undo an optimized module\'s fusions and compile it again. By default it runs as it is'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand tune" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -s d -l device -d 'The device to compile for [default: as dumped, else XLATOOL_DEVICE, else cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -s t -l target -d 'Compile for a card that need not be here, such as h100, or for a dump\'s gpu_target_config.pbtxt' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l topology -d 'For --target: the number of machines, and of cards in each [default: as many cards as the module needs, eight in each machine]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l by -d 'Sum the buffers at the peak' -r -f -a "role\t'What it is for: an argument, an activation saved for the backward pass, a gradient'
op\t'The opcode, a custom call\'s target, or the op that a fusion is built around'
scope\t'The named scopes around an instruction'
line\t'The line of source code'"
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l largest -d 'Find the greatest size of an export\'s symbolic dimension that fits the card or --limit' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l top -d 'How many rows to show' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l limit -d 'Exit with 1 if the peak exceeds this size, such as 60G' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -s o -l output -d 'Write a page that charts memory over the program' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l replicas -d 'Run this many replicas, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l partitions -d 'Split it into this many partitions, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l shape -d 'A parameter\'s dimensions, such as 8x128, for symbolic or bounded shapes. Give one for each parameter, in order; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l export-platforms -d 'The platforms of a multi-platform JAX export, in the order of the export' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l seed -d 'The seed of every value that is made up' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l load -d 'A shared library, or py:MODULE, with kernels for custom calls. A target\'s name is its symbol' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l manifest -d 'A manifest that binds custom call targets to kernels' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l timeout -d 'Stop compiling and running after this long, with exit code 4' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l json -d 'Print one JSON object, with every list in full'
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l fill-elided -d 'Make up the values of constants that were printed as {...}, or that JAX captured'
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l skip-callbacks -d 'Run past Python callbacks that return nothing, such as jax.debug.print'
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l no-cache -d 'Neither read nor write the compilation cache'
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l reoptimize -d 'Undo an optimized module\'s fusions and compile it again. By default it runs as it is'
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand memory" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -s d -l device -d 'The device of both sides [default: XLATOOL_DEVICE, else cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l old-device -d 'The device of the old side' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l new-device -d 'The device of the new side' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l old-flag -d 'One of XLA\'s debug options, for the old side alone' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l new-flag -d 'One of XLA\'s debug options, for the new side alone' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l max-ratio -d 'Exit with 1 when the new side takes more than this many times as long, beyond noise' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l rounds -d 'Run exactly this many rounds [default: from 6 to 40, until the ratio is sure]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l max-time -d 'Stop after this long, once six rounds are done' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -s i -l input -d 'An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the next parameter that has none' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l inputs -d 'Take arrays from an npz or safetensors file, by their names, such as p[\'w\'] or p/w. Repeat it for several files' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l rtol -d 'The relative tolerance of results [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l atol -d 'The absolute tolerance of results [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l replicas -d 'Run this many replicas, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l partitions -d 'Split it into this many partitions, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l shape -d 'A parameter\'s dimensions, such as 8x128, for symbolic or bounded shapes. Give one for each parameter, in order; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l export-platforms -d 'The platforms of a multi-platform JAX export, in the order of the export' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l seed -d 'The seed of every value that is made up' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l load -d 'A shared library, or py:MODULE, with kernels for custom calls. A target\'s name is its symbol' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l manifest -d 'A manifest that binds custom call targets to kernels' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l timeout -d 'Stop compiling and running after this long, with exit code 4' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l no-profile -d 'Do not profile the two sides to explain a difference'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l allow-missing -d 'Pass even if the new capture lacks some of the old one\'s functions'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l json -d 'Print one JSON object'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l fill-missing -d 'Generate the parameters that were given no array, and JAX\'s captured constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l allow-nan -d 'Accept a result that is all NaN on both sides'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l fill-elided -d 'Make up the values of constants that were printed as {...}, or that JAX captured'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l skip-callbacks -d 'Run past Python callbacks that return nothing, such as jax.debug.print'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l no-cache -d 'Neither read nor write the compilation cache'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l reoptimize -d 'Undo an optimized module\'s fusions and compile it again. By default it runs as it is'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand compare" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l over -d 'What to search' -r -f -a "passes\t'XLA\'s passes, by leaving them out'
flags\t'Those of --xla-flag and --flags-from'
releases\t'Those of jaxlib, from --from to --to'"
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l from -d 'The release at which the search starts' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l to -d 'The release at which it ends' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -s d -l device -d 'Where to run. Over releases, it chooses between the CPU and a card [default: XLATOOL_DEVICE, else cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l expect -d 'The results must be these, as `run` takes them' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l reference -d 'The results must be those of this device, or of `unoptimized` or `exact` as `run` takes them' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l slower-than -d 'An execution must not take longer than this, such as 250us, 15ms or 2s' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l compile-slower-than -d 'Compiling must not take longer than this. Nothing runs' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l memory-above -d 'The peak memory must not be above this, such as 512M or 8G. Nothing runs' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l test -d 'This shell command must exit with 0, or with 125 to skip. It gets the module as $1, and the candidate in XLA_FLAGS and XLATOOL_DEVICE' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -s i -l input -d 'An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the next parameter that has none' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l inputs -d 'Take arrays from an npz or safetensors file, by their names, such as p[\'w\'] or p/w. Repeat it for several files' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l rtol -d 'The relative tolerance of results [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l atol -d 'The absolute tolerance of results [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l replicas -d 'Run this many replicas, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l partitions -d 'Split it into this many partitions, whatever the module says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l shape -d 'A parameter\'s dimensions, such as 8x128, for symbolic or bounded shapes. Give one for each parameter, in order; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l export-platforms -d 'The platforms of a multi-platform JAX export, in the order of the export' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l seed -d 'The seed of every value that is made up' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l load -d 'A shared library, or py:MODULE, with kernels for custom calls. A target\'s name is its symbol' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l manifest -d 'A manifest that binds custom call targets to kernels' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l timeout -d 'Stop compiling and running after this long, with exit code 4' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l json -d 'Print one JSON object'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l expect-partial -d 'Leave the results that --expect has no array for unchecked'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l crash -d 'It must compile and run without a crash or an error'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l fill-missing -d 'Generate the parameters that were given no array, and JAX\'s captured constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l allow-nan -d 'Accept a result that is all NaN on both sides'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l fill-elided -d 'Make up the values of constants that were printed as {...}, or that JAX captured'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l skip-callbacks -d 'Run past Python callbacks that return nothing, such as jax.debug.print'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l no-cache -d 'Neither read nor write the compilation cache'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l reoptimize -d 'Undo an optimized module\'s fusions and compile it again. By default it runs as it is'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand bisect" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l test -d 'A shell command that gets a candidate\'s path as $1, and exits 0 while it is interesting' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l mismatch -d 'Keep a difference between two devices\' results. The second may be `unoptimized` or `exact`' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l device -d 'Where --crash and --nan run the module [default: XLATOOL_DEVICE, else cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -s i -l input -d 'An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the next parameter that has none' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l inputs -d 'Take arrays from an npz or safetensors file, by their names, such as p[\'w\'] or p/w. Repeat it for several files' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l seed -d 'The seed of the generated inputs' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l rtol -d 'Relative tolerance of --mismatch [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l atol -d 'Absolute tolerance of --mismatch [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l timeout -d 'Give up on a candidate after this long [default: 10 s more than five times the first test]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -s o -l output -d 'Write here instead of stdout' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l to -d 'The language to write [default: that of the input; as text on stdout]' -r -f -a "hlo\t'HLO text'
proto\t'A binary HloModuleProto'
json\t'HLO as JSON, for scripts'
stablehlo\t'StableHLO text'
bytecode\t'MLIR bytecode, as a StableHLO portable artifact'
export\t'A file that `jax.export.deserialize` loads'"
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l shape -d 'A parameter\'s dimensions, such as 8x128, to fix StableHLO\'s symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l load -d 'A shared library, or py:MODULE, with kernels for custom calls. A target\'s name is its symbol' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l manifest -d 'A manifest that binds custom call targets to kernels' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l crash -d 'Keep the crash that compiling or running the module causes; with --timeout, a hang too'
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l nan -d 'Keep a NaN in a result, where the inputs have none'
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l fill-missing -d 'Generate the parameters that were given no array, and JAX\'s captured constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l allow-mixed-precision -d 'Let floating-point types stand in for each other, as XLA does for a TPU'
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l skip-callbacks -d 'Run past Python callbacks that return nothing, such as jax.debug.print'
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand reduce" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l top -d 'How many rows to show [default: 10 instructions or sums, and all collectives or modules]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l by -d 'Sum the costs' -r -f -a "op\t'The opcode, a custom call\'s target, or the op that a fusion is built around'
scope\t'The named scopes around an instruction'
line\t'The line of source code'"
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -s t -l target -d 'Estimate the time on a card that need not be here, such as h100' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l topology -d 'For --target: the number of machines, and of cards in each [default: as many cards as the module needs, eight in each machine]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l shape -d 'A parameter\'s dimensions, such as 8x128, to fix StableHLO\'s symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l baseline -d 'Exit 1 when a function of this file is missing, or its peak memory, flops, collective bytes or compilations grew' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l tolerance -d 'How many percent memory, flops and bytes may grow [default: 0]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l format -d 'How to print the check [default: table]' -r -f -a "table\t''
markdown\t''
github\t'Workflow commands that annotate a pull request'"
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l json -d 'Print one JSON object, with every list in full; with --instructions, one on each line'
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l instructions -d 'Print a row for every instruction of every module, as CSV or with --json'
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l csv -d 'Print CSV, as --instructions does by default'
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l collectives -d 'List each collective, and why it is there. In a dump folder or with --target, those of the optimized module'
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l update-baseline -d 'Write the baseline, and check nothing'
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand inspect" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -s o -l output -d 'Write here instead of to standard output' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -l to -d 'What to write [default: html if OUT ends in .html, else dot]' -r -f -a "dot\t'Graphviz\'s language'
html\t'A page with pan, zoom and search that needs no network'"
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -l computation -d 'Start from this computation instead of the scopes or the entry' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -l profile -d 'Colour by the times in a trace of `run --profile`' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -l shape -d 'A parameter\'s dimensions, such as 8x128, to fix StableHLO\'s symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand graph" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand diff" -l shape -d 'A parameter\'s dimensions, such as 8x128, to fix StableHLO\'s symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand diff" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand diff" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand diff" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand diff" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand diff" -l json -d 'Print the changes as one JSON object'
complete -c xlatool -n "__fish_xlatool_using_subcommand diff" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand diff" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand diff" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l format -d 'How to report the errors' -r -f -a "human\t'Excerpts with labels, on stderr'
json\t'An array of {file, line, column, code, message, help, labels}, on stdout'
github\t'Workflow commands that annotate a pull request, on stdout'"
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l exclude -d 'Leave out the files and folders that match, as a line of .gitignore would' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l allow-mixed-precision -d 'In HLO, let floating-point types stand in for each other, as XLA does for a TPU'
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l respect-gitignore -d 'In folders, leave out what git ignores'
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l ignore-unknown -d 'Skip named files that hold no module, for a hook that is given every file'
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand verify" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l to -d 'The format to write [default: the text form of the input\'s language; a JAX export stays one, unless OUT is standard output or ends in .mlir or .txt]' -r -f -a "hlo\t'HLO text'
proto\t'A binary HloModuleProto'
pbtxt\t'An HloModuleProto in protobuf\'s text format'
json\t'HLO as JSON, for scripts'
stablehlo\t'StableHLO text'
bytecode\t'A StableHLO portable artifact'
export\t'A file that `jax.export.deserialize` loads'"
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -s o -l output -d 'Write here instead of to standard output' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l style -d 'How HLO text looks' -r -f -a "long\t'As XLA dumps it'
short\t'No `%`, signatures or metadata'
canonical\t'Short, with names and order that depend on the graph alone'"
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l elide-constants -d 'Print constants of more than N elements as `{...}`; N is 10 unless given' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l shape -d 'A parameter\'s dimensions, such as 8x128, to fix StableHLO\'s symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l allow-lossy -d 'Leave out, with a warning, the unknown proto fields that the output has no place for'
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l no-metadata -d 'Leave out metadata'
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l no-layouts -d 'Leave out layouts'
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l operand-shapes -d 'Put each operand\'s shape before its name'
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand parse" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l to -d 'The format to write [default: the text form of the input\'s language; a JAX export stays one, unless OUT is standard output or ends in .mlir or .txt]' -r -f -a "hlo\t'HLO text'
proto\t'A binary HloModuleProto'
pbtxt\t'An HloModuleProto in protobuf\'s text format'
json\t'HLO as JSON, for scripts'
stablehlo\t'StableHLO text'
bytecode\t'A StableHLO portable artifact'
export\t'A file that `jax.export.deserialize` loads'"
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -s o -l output -d 'Write here instead of to standard output' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l style -d 'How HLO text looks' -r -f -a "long\t'As XLA dumps it'
short\t'No `%`, signatures or metadata'
canonical\t'Short, with names and order that depend on the graph alone'"
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l elide-constants -d 'Print constants of more than N elements as `{...}`; N is 10 unless given' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l shape -d 'A parameter\'s dimensions, such as 8x128, to fix StableHLO\'s symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l allow-lossy -d 'Leave out, with a warning, the unknown proto fields that the output has no place for'
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l no-metadata -d 'Leave out metadata'
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l no-layouts -d 'Leave out layouts'
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l operand-shapes -d 'Put each operand\'s shape before its name'
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand convert" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -s p -l passes -d 'The passes to run, in order and with commas between them; NAME=ARGUMENT for those that take one, xla:NAME for XLA\'s own, and exec=COMMAND for a program' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l patterns -d 'Apply the PDL patterns of this file, before --passes' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l mlir-pipeline -d 'Run MLIR\'s own passes on StableHLO, before all else' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l fold-limit -d 'The largest array that constant-fold computes' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l keep-op -d 'An opcode that convert-type leaves in its type' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l keep-scope -d 'A named scope that convert-type leaves in its type, such as \'*/LayerNorm*\'' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l keep-line -d 'Lines of source that convert-type leaves in their type, such as model.py:12 or model.py:12-20' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l partitions -d 'Have XLA\'s passes split the module into this many partitions, whatever it says' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l seed -d 'The seed of the generated inputs' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l rtol -d 'Relative tolerance [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l atol -d 'Absolute tolerance [default: by element type]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -s i -l input -d 'An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the next parameter that has none' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l inputs -d 'Take arrays from an npz or safetensors file, by their names, such as p[\'w\'] or p/w. Repeat it for several files' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -s d -l device -d 'Whose xla: passes run, and where constant-fold and --check-equivalence run [default: XLATOOL_DEVICE, else cpu, whose passes are those of pjrt:cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -s t -l target -d 'Take the xla: passes from the compiler for a card that need not be here, such as h100' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l timeout -d 'Give up on a run, a pass of XLA\'s, a program or patterns after this long' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -s o -l output -d 'Write here instead of stdout' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l to -d 'The language to write [default: that of the input; as text on stdout]' -r -f -a "hlo\t'HLO text'
proto\t'A binary HloModuleProto'
json\t'HLO as JSON, for scripts'
stablehlo\t'StableHLO text'
bytecode\t'MLIR bytecode, as a StableHLO portable artifact'
export\t'A file that `jax.export.deserialize` loads'"
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l shape -d 'A parameter\'s dimensions, such as 8x128, to fix StableHLO\'s symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -s j -l jobs -d 'How many modules to work on at once [default: the cores; 1 on a GPU]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l plugin -d 'Any PJRT plugin, in place of the device\'s own' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l xla-flag -d 'Set one of XLA\'s debug options, spelled as in XLA_FLAGS, which is honoured too' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l flags-from -d 'Take debug options from a file that `tune -o` wrote' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l load -d 'A shared library, or py:MODULE, with kernels for custom calls. A target\'s name is its symbol' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l manifest -d 'A manifest that binds custom call targets to kernels' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l list-passes -d 'Show every pass, with those of the compiler of --device or --target'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l fast-math -d 'Let rewrites ignore NaNs, infinities, the sign of zero and rounding'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l print-after-all -d 'Print the module on stderr after each pass that changes it'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l time-passes -d 'Print how long each pass took on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l split-input-file -d 'Treat the parts between lines of `// -----` as modules of their own'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l check-equivalence -d 'Run the input and the output, and name the first pass that changes a result'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l allow-nan -d 'Accept a result that is all NaN on both sides'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l fill-missing -d 'Generate the parameters that were given no array, and JAX\'s captured constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l allow-mixed-precision -d 'Let floating-point types stand in for each other, as XLA does for a TPU'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l json -d 'Print a line of JSON for each module'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l time -d 'Measure the new time over the old, for each module that changed'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l no-check -d 'Do not compare the results before and after'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l explain -d 'Print the compiler, and each change that is made to the module for it, on stderr'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l skip-callbacks -d 'Run past Python callbacks that return nothing, such as jax.debug.print'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand opt" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -s i -l instruction -d 'The instruction whose result the new module gives; several give a tuple' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l height -d 'Keep operands up to this many steps away, and make parameters of the rest [default: keep all]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -s c -l computation -d 'The computation that becomes the entry; with --instruction or --scope, the one to look in' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l scope -d 'The instructions under a named scope, such as \'Encoder/layer_3\' or \'*/attention*\'. With inputs, the module runs, and the values that enter the part are saved beside it as OUT.npz' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l split -d 'Write every such part into the folder of -o, equal ones once' -r -f -a "fusion\t'Each fusion of an optimized module'
scope\t'The instructions of each named scope, without those of the scopes inside it'"
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l inputs -d 'Take arrays from an npz or safetensors file, by their names, such as p[\'w\'] or p/w. Repeat it for several files' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -s d -l device -d 'For --inputs: the device to run on [default: XLATOOL_DEVICE, else cpu]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -s o -l output -d 'Write here instead of stdout' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l to -d 'The language to write [default: that of the input; as text on stdout]' -r -f -a "hlo\t'HLO text'
proto\t'A binary HloModuleProto'
json\t'HLO as JSON, for scripts'
stablehlo\t'StableHLO text'
bytecode\t'MLIR bytecode, as a StableHLO portable artifact'
export\t'A file that `jax.export.deserialize` loads'"
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l shape -d 'A parameter\'s dimensions, such as 8x128, to fix StableHLO\'s symbolic shapes. Give one for each parameter; `_` skips a parameter. Or the size of an export\'s named dimension, such as batch=8' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l input -d 'An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the next parameter that has none' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l fill-missing -d 'Generate the parameters that were given no array, and JAX\'s captured constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l allow-mixed-precision -d 'Let floating-point types stand in for each other, as XLA does for a TPU'
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand extract" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l format -r -f -a "human\t''
json\t''"
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l manifest -d 'A manifest, for the targets that it marks as built in' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l emit-manifest -d 'Write a starter manifest for these calls, to FILE or to stdout' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l platform -d 'The platform of the starter manifest\'s kernels' -r -f -a "cpu\t''
gpu\t''"
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l exclude -d 'Leave out the files and folders that match, as a line of .gitignore would' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l respect-gitignore -d 'In folders, leave out what git ignores'
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l ignore-unknown -d 'Skip named files that hold no module, for a hook that is given every file'
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand calls" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l to -d 'The version to move to, by name or as 1 to 4' -r -f -a "original\t''
status-returning\t''
unified\t''
typed-ffi\t''"
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l only -d 'Move only these targets. A final `*` matches any ending' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l skip -d 'Leave these targets as they are' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -s o -l output -d 'Write the module here, and not to stdout' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l format -d 'How --check lists the calls' -r -f -a "human\t''
json\t''
github\t'Annotations for GitHub Actions'
sarif\t'SARIF 2.1.0, for code scanning'"
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l baseline -d 'For --check: accept the calls that `--check --format json` once wrote to this file' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l trampolines -d 'Add the trampolines to this folder, with a Makefile and register.py' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l manifest -d 'Says where each target\'s kernel is' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l platform -d 'The platform of targets that the manifest does not place' -r -f -a "cpu\t''
gpu\t''"
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l load -d 'For --verify: a library, or `py:MODULE`, with kernels named like their targets' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l timeout -d 'For --verify: how long one call, or one run of a module, may take' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l inputs -d 'Take arrays from an npz or safetensors file, by their names, such as p[\'w\'] or p/w. Repeat it for several files' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l exclude -d 'Leave out the files and folders that match, as a line of .gitignore would' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l module -d 'A module of a dump folder, or of a file that holds several, by name or number' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l stage -d 'Which stage of compilation to take [default: before]' -r -f -a "before\t'As the compiler received it'
partitioned\t'One partition\'s program, before the other passes'
optimized\t'After all passes'"
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -s i -l input -d 'An array: @x.npy, 2x2xf32=1,2,3,4, 2x2xf32=1, zeros or random. Without NAME=, it goes to the next parameter that has none' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l allow-lossy -d 'Allow `--to original`, where a kernel\'s failure aborts the process'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l upgrade -d 'Move calls of kernels that jaxlib has dropped to today\'s, or to plain ops, and refresh expired exports'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l write -d 'Change the files in place'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l diff -d 'Print the changes as a unified diff'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l check -d 'Change nothing; list the calls left to move, and exit with 1 if there are any'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l no-load -d 'Do not load the manifest\'s libraries to check their symbols'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l verify -d 'First call each kernel directly and through its built trampoline, or beside the kernel that it replaces, and compare the bytes'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l fill-missing -d 'Generate the parameters that were given no array, and JAX\'s captured constants'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l respect-gitignore -d 'In folders, leave out what git ignores'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l ignore-unknown -d 'Skip named files that hold no module, for a hook that is given every file'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand migrate" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand port" -l test -d 'A shell command that builds the library and runs its tests. It runs twice, each time in a fresh copy of DIR' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand port" -l exclude -d 'Leave out the files and folders that match, as a line of .gitignore would' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand port" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand port" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand port" -l write -d 'Change the files in place, if the tests pass after the port'
complete -c xlatool -n "__fish_xlatool_using_subcommand port" -l diff -d 'Print the changes as a unified diff. This is the default without --write'
complete -c xlatool -n "__fish_xlatool_using_subcommand port" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand port" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand port" -s h -l help -d 'Print help'
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -l manifest -d 'The kernels, each with its `api_version`' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -s o -l output -d 'The folder to write. With --native, a new file or a folder for it [default: stdout]' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -l native -d 'Write the typed handler that is to replace this target\'s legacy kernel, for you to fill in' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -l from -d 'For --native: modules that call the target, which tell the types of its buffers' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -l platform -d 'The platform of targets that have neither `cpu` nor `gpu`' -r -f -a "cpu\t''
gpu\t''"
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -l no-load -d 'Do not load the manifest\'s libraries to check their symbols'
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand trampolines" -s h -l help -d 'Print help'
complete -c xlatool -n "__fish_xlatool_using_subcommand adopt" -s o -l output -d 'The package\'s folder. Its name is the one to import' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand adopt" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand adopt" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand adopt" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand adopt" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand adopt" -s h -l help -d 'Print help'
complete -c xlatool -n "__fish_xlatool_using_subcommand devices" -l plugin -d 'Describe this PJRT plugin alone' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand devices" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand devices" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand devices" -l measure -d 'Time a copy from pinned memory to each NVIDIA card'
complete -c xlatool -n "__fish_xlatool_using_subcommand devices" -l json -d 'Print one JSON object'
complete -c xlatool -n "__fish_xlatool_using_subcommand devices" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand devices" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand devices" -s h -l help -d 'Print help'
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -l force -d 'Put a fresh copy in the cache, even if the component is already there or elsewhere'
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand cache" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand cache" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand cache" -l json -d 'Print one JSON object'
complete -c xlatool -n "__fish_xlatool_using_subcommand cache" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand cache" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand cache" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -l write -d 'Write DIR/completions for bash, zsh and fish, and DIR/man/man1' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -s h -l help -d 'Print help'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "run" -d 'Compile and run a module, and show its results and timings'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "capture" -d 'Run a command, and record the JAX programs of its Python processes with their arrays'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "compile" -d 'Compile a module for a device or a target, without running it'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "bench" -d 'Time many modules on many devices, against a baseline'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "lint" -d 'Name the lines that make a program slow or large, and what to write there'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "speedup" -d 'Make a program faster with rewrites and XLA\'s flags, and keep only what measures faster'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "apply" -d 'Run a command with the faster programs that `speedup` found for it'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "tune" -d 'Search XLA\'s flags for a faster executable with the same results'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "memory" -d 'Show a program\'s peak memory on one device, the buffers that make it, and their source lines'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "compare" -d 'Say whether two modules, devices, releases or sets of flags agree, and which is faster and why'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "bisect" -d 'Find the pass, flag or jaxlib release that changes a check\'s result'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "reduce" -d 'Shrink a module for as long as it still shows a bug'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "inspect" -d 'Show a module\'s signature, opcodes, flops, bytes, custom calls, collectives and fingerprint, the modules of a dump folder, or the compile times and recompilations of a capture'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "graph" -d 'Draw a module, as Graphviz DOT or as one HTML page to explore'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "diff" -d 'Show what changed between two modules, whatever their names, order and metadata'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "verify" -d 'Check modules, and report every error with its place'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "parse" -d 'Read a module and print it, or convert it to another format'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "opt" -d 'Run passes and patterns over a module, or over every module of a folder'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "extract" -d 'Cut an instruction, a computation or a layer out of a module, as a module that runs by itself'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "calls" -d 'List the custom calls of modules, each with its API version, and the legacy ones in source'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "migrate" -d 'Move custom calls to another API version, and write the trampolines that keep their kernels as they are'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "port" -d 'Rewrite a library\'s source from legacy custom calls to typed FFI, and check it with its own tests'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "trampolines" -d 'Write typed FFI trampolines from a manifest alone, for a library that emits its calls while tracing'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "adopt" -d 'Write and build a package that makes an old JAX library work, unchanged, on today\'s JAX'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "devices" -d 'List plugins, their versions, devices and memory'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "setup" -d 'Install plugins and libraries ahead of time, with your own pip or uv'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "cache" -d 'Show or clear the compilation cache'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "completions" -d 'Print a shell\'s completion script, or write all scripts and the man pages'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from run capture compile bench lint speedup apply tune memory compare bisect reduce inspect graph diff verify parse opt extract calls migrate port trampolines adopt devices setup cache completions help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
