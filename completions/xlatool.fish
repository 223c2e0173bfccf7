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
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "setup" -d 'Install plugins and libraries ahead of time, with your own pip or uv'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "completions" -d 'Print a shell\'s completion script, or write all scripts and the man pages'
complete -c xlatool -n "__fish_xlatool_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -l force -d 'Put a fresh copy in the cache, even if the component is already there or elsewhere'
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand setup" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -l write -d 'Write DIR/completions for bash, zsh and fish, and DIR/man/man1' -r -F
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -l max-module-size -d 'Refuse modules larger than this once decompressed [default: 2G]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -l max-array-size -d 'Refuse to allocate arrays larger than this [default: the machine\'s memory]' -r
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -s v -l verbose -d 'Show the logs of plugins and compilers'
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -l offline -d 'Never download a component'
complete -c xlatool -n "__fish_xlatool_using_subcommand completions" -s h -l help -d 'Print help'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from setup completions help" -f -a "setup" -d 'Install plugins and libraries ahead of time, with your own pip or uv'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from setup completions help" -f -a "completions" -d 'Print a shell\'s completion script, or write all scripts and the man pages'
complete -c xlatool -n "__fish_xlatool_using_subcommand help; and not __fish_seen_subcommand_from setup completions help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
