/* Turning an adapter into values for the inputs of one entry. */
#ifndef RABBET_ADAPTER_FIT_H
#define RABBET_ADAPTER_FIT_H

#include "adapter/match.h"
#include "tensor/signature.h"

typedef struct fitted_input {
    /** NULL where the adapter has nothing. */
    rabbet_tensor *tensor;
    /** A session's scale multiplies this one. */
    bool is_scaled;
} fitted_input;

typedef struct fitting {
    const rabbet_adapter *adapter;
    const port_list *ports;
    /** One for each port, and zero at first. The caller releases the tensors, even after a failure. */
    fitted_input *inputs;
    /** May be NULL. */
    const observer *sink;
    arena scratch;
    /** Set if some input has no known side, so that the adapter takes no scale but 1. */
    bool is_unscalable;
} fitting;

/** For a model with slots, or with the table of prepared_modules. */
rabbet_status lora_fit_modules(fitting *work, const module_table *table, rabbet_error *error);

/** For a model that came with LoRA inputs. */
rabbet_status lora_fit_prepared(fitting *work, rabbet_error *error);

/** Whether an adapter sets this input: it is a slot's, or has a name that prepared models use. */
bool input_is_for_adapters(const char *name);

/** The pairs among a prepared model's inputs. The table lives in `memory`, and borrows the ports. */
rabbet_status prepared_modules(const port_list *ports, arena *memory, module_table *out_table, rabbet_error *error);

/** The input that has the tensor's name and takes it as it is, or PORT_NOT_FOUND. */
size_t prepared_input_for(const port_list *ports, const rabbet_named_tensor *named);

#endif
