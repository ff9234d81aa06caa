/* Text from the command line: prompts, messages and templates, and --text for encoders. */
#ifndef RABBET_TOOLS_CLI_TEXT_H
#define RABBET_TOOLS_CLI_TEXT_H

#include "base/buffer.h"
#include "cli/command.h"

/** It lives as long as the flags. What was not given is NULL. */
typedef struct prompt_flags {
    /** Exactly as it was given, but for a file's byte order mark. */
    text_view prompt;
    bool is_from_file;
    /** As JSON: --system, and then --messages. */
    const char *messages;
    const char *variables;
    const char *chat_template;
} prompt_flags;

rabbet_status text_check_usage(const flags *options, bool generates, rabbet_error *error);
/** With `reads_stdin`, the prompt is read from there if no flag gives one or any messages. */
rabbet_status prompt_flags_read(flags *options, bool reads_stdin, prompt_flags *out, rabbet_error *error);

/** The prompt as a message. From a file, its lines end as they would if it were typed, and its last has no end. */
void prompt_flags_as_typed(const prompt_flags *given, buffer *out);
/** Adds any prompt to the messages. */
rabbet_status prompt_flags_add_message(flags *options, prompt_flags *given, rabbet_error *error);

/** Opens the tokenizer that comes with the model, once. */
rabbet_status invocation_open_tokenizer(invocation *call, rabbet_error *error);

/** Fills in the ids of --text, padded on the right, and any mask and token types that the model takes and lacks. */
rabbet_status text_inputs_read(invocation *call, const port_list *ports, rabbet_tensor **tensors, rabbet_error *error);

json_t *json_text(text_view text);

#endif
