/* For a process in which the engine outlives its requests. */

#include <zend_extensions.h>
#include <zend_fibers.h>
#include <ext/filter/php_filter.h>
#include <ext/json/php_json.h>
#include <ext/pcre/php_pcre.h>
#include <ext/session/php_session.h>
#include <ext/standard/basic_functions.h>
#include <ext/standard/file.h>
#include <ext/standard/php_filestat.h>

extern zend_module_entry *ox_module;

/* While set, a fatal error ends the innermost ox_guard() and leaves the rest of the engine alive. */
extern bool ox_containing;
/* What ox_find_returned_call() said for the last interruption. */
extern zend_execute_data *ox_returned_call;

/* For a fatal error beneath this call of a function that guards against recursion. */
void ox_unguard_everything(zend_execute_data *call);
/* For a fatal error in an autoloader, which the value of a class constant may have called for. */
void ox_unmark_constants(void);

typedef enum { OX_RETURNED, OX_EXITED, OX_THREW, OX_BAILED_OUT } ox_ending;

/* Runs `body`, and reports an exception that it leaves behind as uncaught. */
ox_ending ox_guard(void (*body)(void *), void *data);

/* The shim's part in a contained fatal error, once PHP has reported it. */
void ox_contain_fatal_error(bool between_opcodes);

/* Frees a value as those of a failed frame are freed. */
void ox_discard(zval *value);
/* Whether the values of failed frames are being freed, while no PHP code runs. */
bool ox_is_skipping_code(void);

/* Ends the running code as a fatal error would, without reporting one. */
ZEND_NORETURN void ox_abandon(bool between_opcodes);

/* Has the running built-in function end its script. Finally blocks run, and no catch block does. */
void ox_unwind(void);

/* The end of a frame's place on the VM stack. */
void *ox_frame_end(zend_execute_data *frame);

/* Returns null if the stack cannot be had. `run` is called on the first switch to the fiber. */
zend_fiber *ox_new_fiber(void (*run)(zend_fiber *));
bool ox_fiber_is_referenced(zend_fiber *fiber);
bool ox_stack_was_used_at(size_t depth);
void ox_release_object(zend_object *object);

/* These may bail out. */
void ox_invoke(zval *callable, zval *arguments, uint32_t count);
void ox_call_exception_handler(void);
void ox_start_output(void);
void ox_close_request_body(void);
/* Takes what the request had before request_parse_body(). */
void ox_free_replaced_input(php_stream *body, char *content_type);

/* Calls a built-in function, if there is one, with no interrupt check. */
void ox_call_builtin(const char *name, const zval *arguments, uint32_t count, zval *result);

void ox_add_ref(zval *value);
zend_string *ox_copy_string(zend_string *string);
void ox_release_string(zend_string *string);
void ox_free_table(HashTable *table);
void ox_free_url_rewriter(url_adapt_state_ex_t *state);
