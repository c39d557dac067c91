// Each script passes the line, up to the cursor, to `muster completion SHELL --suggest`, and knows no command itself.
// The answer is "files" or "folders", or else "words" and then a line for each: the word, a tab and its help.

const bash = `_muster() {
  local kind word
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\\t' read -r word _; do COMPREPLY+=("$word"); done
  } <<<"$(printf %s "\${COMP_LINE:0:COMP_POINT}" | muster completion bash --suggest 2>/dev/null)"
  # The bash of macOS has no compopt, and offers files whenever there is nothing else.
  case $kind in
    words) compopt +o default 2>/dev/null ;;
    folders) compopt +o default -o dirnames 2>/dev/null ;;
  esac
  return 0
}
complete -o default -F _muster muster`;

const zsh = `#compdef muster
_muster() {
  local -a answer found
  answer=("\${(@f)$(print -rn -- "\${words[1,CURRENT-1]} $PREFIX" | muster completion zsh --suggest 2>/dev/null)}")
  compset -P 1 '--[^=]##='
  case $answer[1] in
    files) _files ;;
    folders) _files -/ ;;
    words)
      found=("\${(@)\${(@)answer[2,-1]//:/\\\\:}/$'\\t'/:}")
      _describe muster found
      ;;
  esac
}
# As a file in fpath, this is the body of the function. Otherwise it is being sourced.
if [[ $funcstack[1] == _muster ]]; then _muster "$@"; else compdef _muster muster; fi`;

const fish = `function __muster_complete
    set -l answer (printf %s (commandline -cp | string collect) | muster completion fish --suggest 2>/dev/null)
    set -l token (commandline -ct)
    set -l flag (string match -r -- '^--[^=]+=' "$token")
    set -l value (string replace -r -- '^--[^=]+=' '' "$token")
    set -l found $answer[2..]
    switch "$answer[1]"
        case files
            set found (__fish_complete_path "$value")
        case folders
            set found (__fish_complete_directories "$value")
    end
    string join \\n -- "$flag"$found
end
complete -c muster -f -a '(__muster_complete)'`;

export const SCRIPTS = { bash, zsh, fish };
