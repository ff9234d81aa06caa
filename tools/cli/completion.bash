# Completion for rabbet, in bash, or in zsh after bashcompinit. It asks the command, so it is never out of date.
_rabbet() {
    local word=${COMP_WORDS[COMP_CWORD]} rabbet=${COMP_WORDS[0]} words
    case $COMP_CWORD:${COMP_WORDS[COMP_CWORD - 1]}:$word in
    1:*) words=$("$rabbet" --help | sed -n 's/^  \([a-z]*\) .*/\1/p') ;;
    2:cache:*) words="list verify prune purge" ;;
    *:*:-*) words=$("$rabbet" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  \(--[a-z-]*\) .*/\1/p') ;;
    *:--backend:*) words="auto onnxruntime litert openvino coreml rknn" ;;
    *:--against:*) words="reference onnxruntime litert openvino coreml rknn" ;;
    *:--device:*) words="cpu gpu npu" ;;
    *:--precision:*) words="f32 f16 bf16" ;;
    *) words= ;;
    esac
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _rabbet rabbet
