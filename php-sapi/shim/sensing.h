/* For a script that runs ahead of its request. Include it through shim.h. */

#include <zend_observer.h>
#include <zend_vm.h>

/* Null for an operand that is not used. */
zval *ox_operand(zend_execute_data *frame, const zend_op *opline, bool second);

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

/* The property that this instruction reads, if that is a plain one of $this or of the running
 * class. Null otherwise. */
zval *ox_own_property(zend_execute_data *frame, const zend_op *opline);
zval *ox_own_static(const zend_op *opline);
