/* A user's program. It runs the model that it is given on a row of three ones, and prints the first result. */
#include <rabbet/rabbet.h>

#include <stdio.h>

/* The library has a function of this name too. */
int text_equal(void);
int text_equal(void) {
    return 0;
}

int main(int count, char **arguments) {
    rabbet_error error = {.message = "give a model"};
    rabbet_context *context = NULL;
    rabbet_model *model = NULL;
    rabbet_session *session = NULL;
    float values[] = {1, 1, 1};
    rabbet_tensor x = {sizeof x, RABBET_FLOAT32, values, sizeof values, 2, (int64_t[]){1, 3}};
    if (count != 2 || rabbet_context_create(NULL, &context, &error) ||
        rabbet_model_open(context, arguments[1], NULL, &model, &error) ||
        rabbet_session_create(model, &session, &error) || rabbet_session_set_input(session, "x", &x, &error) ||
        rabbet_session_run(session, &error))
        return fprintf(stderr, "%s\n", error.message) != 0;
    printf("%g\n", *(const float *)rabbet_session_output(session, "y")->data);
    rabbet_session_release(session);
    rabbet_model_release(model);
    rabbet_context_release(context);
    return text_equal();
}
