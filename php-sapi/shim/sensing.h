/* For a script that runs ahead of its request. Include it through shim.h. */

#include <zend_observer.h>
#include <zend_vm.h>

/* Null for an operand that is not used. */
zval *ox_operand(zend_execute_data *frame, const zend_op *opline, bool second);
zval *ox_element_at(HashTable *array, uint32_t position);
#if PHP_VERSION_ID >= 80400
const zend_function *ox_frameless_function(const zend_op *opline);
#endif

/* Whether the result of this call is sent as that argument of another, which then runs. */
bool ox_sends_result_as(const zend_op *call, uint32_t number);

/* Moves the frame past the call that it is about to make, and takes over `result`. May bail out. */
void ox_skip_call(zend_execute_data *frame, zval *result);

/* If the running instruction fetches a constant, gives it this one's present value. */
void ox_fetch_constant_again(const zend_constant *constant);

/* What SplFileInfo::getPathname() returns, whatever a subclass overrides. May bail out. */
void ox_path_of_file_info(zval *out, zval *object);

/* Brings PHP's stat cache up to date. */
void ox_refresh_file_status(void);

/* Calls `fill` with the object. If that returns another, the object takes its properties. An
 * exception is fatal. May bail out. */
void ox_fill_object(zend_object *object, zval *fill);

/* Has `closed` called at the end of the request, after the other resources have been closed. Call it
 * before there are any. May bail out. */
void ox_call_when_closed(rsrc_dtor_func_t closed);

/* Reads the announced request into the superglobals, but for $_SERVER. Returns what belongs there,
 * less the environment. May bail out. */
HashTable *ox_read_input(const char *authorization);

/* The C stack, as the engine's check for overflow knows it. */
typedef struct {
    void *base, *limit;
} ox_stack;

ox_stack ox_stack_of(void *base, size_t size);
ox_stack ox_swap_stack(ox_stack stack);

/* The property that this instruction reads, if that is a plain one of $this or of the running
 * class. Null otherwise. */
zval *ox_own_property(zend_execute_data *frame, const zend_op *opline);
zval *ox_own_static(const zend_op *opline);
