/* Intercepts calls of chosen user functions. `prologue.c` changes them as they are compiled, and
 * `intercept.c` has the functions that the added code calls. */

#pragma once

#include "versions.h"
#include <zend_attributes.h>
#include <zend_observer.h>

/* No identifier has a colon, so no program's own code names these. */
#define OX_IS_DECORATED "oxphp:is_decorated"
#define OX_IS_WATCHED "oxphp:is_watched"
#define OX_DECORATE "oxphp:decorate"
#define OX_CHECK_CLASS "oxphp:check_class"

typedef enum {
    OX_NO_PROLOGUE,
    /* Asks `applies` only after `ox_arm(true)`. */
    OX_ARMED_PROLOGUE,
    OX_WATCHING_PROLOGUE,
} ox_prologue;

typedef struct {
    ox_prologue (*prologue_for)(zend_op_array *code);
    bool (*applies)(zend_execute_data *frame);
    /* Returns false after a bailout. */
    bool (*run)(zend_execute_data *frame, zval *result);
    /* Returns the text of a fatal error, or null. */
    const char *(*check_class)(zend_class_entry *class_);
} ox_intercept_hooks;

extern ox_intercept_hooks ox_interception;

/* During the module's start-up. */
void ox_intercept_startup(const ox_intercept_hooks *hooks);
void ox_prologue_startup(void);

void ox_arm(bool armed);

/* The first instruction of the prologue, or null if there is none. */
const zend_op *ox_prologue_of(const zend_op_array *code);
bool ox_is_in_prologue(const zend_execute_data *frame);

/* The frame below this one, including those that an intercepted call hides from backtraces. */
zend_execute_data *ox_frame_below(zend_execute_data *frame);
/* The intercepted call in whose hook the running code is, or null. */
zend_execute_data *ox_hooked_frame(void);
bool ox_is_preloading(void);

/* The run-time cache of the frame's function, which holds its observers' handlers. Null if it may
 * be freed before the engine's request ends. */
void *ox_lasting_cache(const zend_execute_data *frame);
/* Gives the handlers to the function of this type that has this cache, or takes them away. */
void ox_attach_handlers(uint8_t type, void *cache, zend_observer_fcall_handlers handlers);
void ox_detach_handlers(uint8_t type, void *cache, zend_observer_fcall_handlers handlers);

/* These may bail out. */
void ox_run_body(zend_execute_data *frame, zval *result);
void ox_passed_arguments(zval *out, zend_execute_data *frame);
void ox_instantiate_attribute(zval *out, zend_class_entry *class_, zend_attribute *attribute,
                              zend_class_entry *scope);
void ox_share_table(zval *out, HashTable *table);
bool ox_suspend_unwinding(zval *out);
void ox_resume_unwinding(zval *unwinding);
