/* Throwing from the interrupt hook. The engine's exception handler takes the frame's opcode for
 * the one that threw, but that opcode has not run yet. */

#include "shim.h"

#include <dlfcn.h>
#include <execinfo.h>

void (*ox_on_pause)(void);

static bool is_call(const zend_op *opline)
{
    return opline->opcode == ZEND_DO_ICALL || opline->opcode == ZEND_DO_UCALL ||
           opline->opcode == ZEND_DO_FCALL || opline->opcode == ZEND_DO_FCALL_BY_NAME;
}

/* zend_call_function() runs the hook too, in the middle of its caller's opcode. What gives that
 * away is the frame of its callee, which is still on the stack. */
static bool is_innermost(zend_execute_data *frame)
{
    /* A generator's frame is on the heap, and a placeholder has no function. */
    while (frame && (!frame->func || ((ZEND_CALL_INFO(frame) & ZEND_CALL_GENERATOR) && !frame->call))) {
        frame = frame->prev_execute_data;
    }
    if (!frame) {
        return false;
    }
    zend_execute_data *top = ZEND_USER_CODE(frame->func->type) && frame->call ? frame->call : frame;
    uintptr_t end = (uintptr_t) top + zend_vm_calc_used_stack(ZEND_CALL_NUM_ARGS(top), top->func);
    return (uintptr_t) EG(vm_stack_top) - end < ZEND_CALL_FRAME_SLOT * sizeof(zval);
}

zend_execute_data *ox_find_returned_call(void)
{
    zend_execute_data *frame = EG(current_execute_data);
    if (!frame || !frame->func || ZEND_USER_CODE(frame->func->type) || !is_innermost(frame)) {
        return NULL;
    }
    zend_execute_data *caller = frame->prev_execute_data;
    return caller && caller->func && ZEND_USER_CODE(caller->func->type) && is_call(caller->opline) ? frame : NULL;
}

/* JIT code leaves some jumps to the VM's handlers, which may stop for the hook, and then takes an
 * exception for the other branch. Its own stops are safe. Only the C stack tells the two apart: JIT
 * code is in no library. */
static bool is_in_handler_called_by_jit(void)
{
    void *callers[32];
    Dl_info own, caller;
    int count = backtrace(callers, 32), engine_frames = 0;
    dladdr((void *) is_in_handler_called_by_jit, &own);
    for (int i = 0; i < count && engine_frames < 3; i++) {
        if (!dladdr(callers[i], &caller)) {
            return engine_frames > 0;
        } else if (caller.dli_saddr == (void *) execute_ex) {
            break;
        }
        engine_frames += caller.dli_fbase != own.dli_fbase;
    }
    return false;
}

bool ox_prepare_to_throw(void)
{
    /* JIT code does not pass its frame to the interrupt hook. */
    zend_execute_data *frame = EG(current_execute_data);
    /* A file that an autoloader had half included with require_once would never be loaded again. */
    bool autoloads = EG(in_autoload) && zend_hash_num_elements(EG(in_autoload)) > 0;
    if (EG(exception) || autoloads || !frame || !frame->func || !is_innermost(frame) ||
        is_in_handler_called_by_jit()) {
        return false;
    } else if (!ZEND_USER_CODE(frame->func->type)) {
        return true;
    }
    const zend_op *next = frame->opline;
    const zend_op *last = next > frame->func->op_array.opcodes ? next - 1 : NULL;
#if PHP_VERSION_ID >= 80400
    /* The hook runs after these as well, when they have used up the result of `last`. */
    if (ZEND_OP_IS_FRAMELESS_ICALL(next->opcode) && last && is_call(last)) {
        return false;
    }
#endif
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
