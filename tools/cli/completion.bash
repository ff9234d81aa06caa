# Completion for rabbet, in bash, or in zsh after bashcompinit. It asks the command, so it is never out of date.
_rabbet() {
    local word=${COMP_WORDS[COMP_CWORD]} rabbet=${COMP_WORDS[0]/#\~/$HOME} before=${COMP_WORDS[COMP_CWORD - 1]} words
    # Bash makes a word of the = in --flag=value.
    [[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word != = ]] || word=
    case $COMP_CWORD:$before:$word in
    1:*:-*) words="--help --version" ;;
    1:*) words=$("$rabbet" --help 2>/dev/null | sed -n 's/^  \([a-z]*\) .*/\1/p') ;;
    2:cache:*) words="list verify prune purge" ;;
    *:*:-*) words=$("$rabbet" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  \(--[a-z-]*\) .*/\1/p') ;;
    *:--backend:*) words="auto onnxruntime litert openvino coreml rknn" ;;
    *:--against:*) words="reference onnxruntime litert openvino coreml rknn" ;;
    *:--device:*) words="cpu gpu npu" ;;
    *:--precision:*) words="f32 f16 bf16 int8" ;;
    *) words= ;;
    esac
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _rabbet rabbet
