/* Throwing from the interrupt hook. The engine's exception handler takes the frame's opcode for
 * the one that threw, but that opcode has not run yet. */

#include "shim.h"

void (*ox_on_pause)(void);

static bool is_call(const zend_op *opline)
{
    return opline->opcode == ZEND_DO_ICALL || opline->opcode == ZEND_DO_UCALL ||
           opline->opcode == ZEND_DO_FCALL || opline->opcode == ZEND_DO_FCALL_BY_NAME;
}

bool ox_prepare_to_throw(void)
{
    /* JIT code does not pass its frame to the interrupt hook. */
    zend_execute_data *frame = EG(current_execute_data);
    /* A file that an autoloader had half included with require_once would never be loaded again. */
    bool autoloads = EG(in_autoload) && zend_hash_num_elements(EG(in_autoload)) > 0;
    if (EG(exception) || autoloads || !frame || !frame->func) {
        return false;
    } else if (!ZEND_USER_CODE(frame->func->type)) {
        return true;
    }
    const zend_op *next = frame->opline;
    const zend_op *last = next > frame->func->op_array.opcodes ? next - 1 : NULL;
    if (last && is_call(last) && (last->result_type & (IS_TMP_VAR | IS_VAR))) {
        /* As if that call had thrown. */
        zval result, *slot = ZEND_CALL_VAR(frame, last->result.var);
        ZVAL_COPY_VALUE(&result, slot);
        ZVAL_UNDEF(slot);
        frame->opline = last;
        zval_ptr_dtor(&result);
        return true;
    }
    /* Arguments that are half sent would be freed wrongly, and an opcode's operands not at all.
     * After a finally block, the loops that a return or break leaves have been freed already. */
    bool iterates = next->opcode == ZEND_FE_FETCH_R || next->opcode == ZEND_FE_FETCH_RW;
    if (frame->call || (last && last->opcode == ZEND_FAST_CALL) ||
        (!iterates && ((next->op1_type | next->op2_type) & (IS_TMP_VAR | IS_VAR))) ||
        next->opcode == ZEND_GENERATOR_CREATE || next->opcode == ZEND_HANDLE_EXCEPTION) {
        return false;
    }
    if (next->opcode == ZEND_ROPE_INIT) {
        /* The handler releases its first piece. */
        *(zend_string **) ZEND_CALL_VAR(frame, next->result.var) = ZSTR_EMPTY_ALLOC();
    }
    return true;
}
