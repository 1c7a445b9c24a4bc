/* Puts `if (is_decorated()) return decorate();` between a function's parameters and its body.
 *
 * These are ordinary instructions, added before the compiler's last pass, so OPcache's optimiser,
 * its caches and the JIT treat them like the program's own. */

#include "intercept.h"

#include <zend_extensions.h>
#include <zend_system_id.h>
#include <zend_vm.h>

enum { MOST_INSTRUCTIONS = 6 };

typedef struct {
    zend_op_array *code;
    uint32_t line, count;
    zend_op instructions[MOST_INSTRUCTIONS];
} patch;

static uint32_t add_text(zend_op_array *code, const char *text, size_t len)
{
    CG(context).literals_size = code->last_literal + 1;
    code->literals = erealloc(code->literals, CG(context).literals_size * sizeof(zval));
    zval *literal = &code->literals[code->last_literal];
    ZVAL_STR(literal, zend_new_interned_string(zend_string_init(text, len, false)));
    zend_string_hash_val(Z_STR_P(literal));
    Z_EXTRA_P(literal) = 0;
    return code->last_literal++;
}

static zend_op *emit(patch *patch, uint8_t opcode)
{
    zend_op *op = &patch->instructions[patch->count++];
    MAKE_NOP(op);
    op->opcode = opcode;
    op->lineno = patch->line;
    return op;
}

static zend_op *emit_call(patch *patch, const char *name, zend_string *argument)
{
    zend_op_array *code = patch->code;
    zend_function *function = zend_hash_str_find_ptr(CG(function_table), name, strlen(name));
    if (!function) {
        zend_error_noreturn(E_COMPILE_ERROR, "disable_functions must not list %s", name);
    }
    zend_op *op = emit(patch, ZEND_INIT_FCALL);
    op->extended_value = argument != NULL;
    op->op1.num = zend_vm_calc_used_stack(op->extended_value, function);
    op->op2_type = IS_CONST;
    op->op2.constant = add_text(code, name, strlen(name));
    op->result.num = code->cache_size;
    code->cache_size += sizeof(void *);
    if (argument) {
        op = emit(patch, ZEND_SEND_VAL);
        op->op1_type = IS_CONST;
        op->op1.constant = add_text(code, ZSTR_VAL(argument), ZSTR_LEN(argument));
        op->op2.num = 1;
        op->result.var = EX_NUM_TO_VAR(0);
    }
    return emit(patch, ZEND_DO_ICALL);
}

static zend_op *emit_on_result(patch *patch, uint8_t opcode, zend_op *call)
{
    zend_op *op = emit(patch, opcode);
    op->op1_type = call->result_type = opcode == ZEND_RETURN_BY_REF ? IS_VAR : OX_CALL_RESULT;
    op->op1.var = call->result.var = patch->code->T++;
    return op;
}

/* Follows pass_two() in what counts as a jump. */
static void move_targets(zend_op_array *code, uint32_t from, uint32_t by)
{
#define MOVE(target) ((target) += (int64_t) (target) >= (int64_t) from ? by : 0)
    for (zend_op *op = code->opcodes; op < code->opcodes + code->last; op++) {
        /* These name a loop, a label or a try block so far. */
        if (op->opcode > ZEND_VM_LAST_OPCODE || op->opcode == ZEND_FAST_CALL) {
            continue;
        }
        uint32_t flags = zend_get_opcode_flags(op->opcode);
        if ((ZEND_VM_OP1_FLAGS(flags) & ZEND_VM_OP_MASK) == ZEND_VM_OP_JMP_ADDR) {
            MOVE(op->op1.opline_num);
        }
        if ((ZEND_VM_OP2_FLAGS(flags) & ZEND_VM_OP_MASK) == ZEND_VM_OP_JMP_ADDR &&
            !(op->opcode == ZEND_CATCH && (op->extended_value & ZEND_LAST_CATCH))) {
            MOVE(op->op2.opline_num);
        }
        if ((flags & ZEND_VM_EXT_MASK) == ZEND_VM_EXT_JMP_ADDR) {
            MOVE(op->extended_value);
        }
        if (op->opcode == ZEND_SWITCH_LONG || op->opcode == ZEND_SWITCH_STRING ||
            op->opcode == ZEND_MATCH) {
            zval *target;
            ZEND_HASH_FOREACH_VAL(Z_ARRVAL(code->literals[op->op2.constant]), target) {
                MOVE(Z_LVAL_P(target));
            } ZEND_HASH_FOREACH_END();
        }
    }
    for (uint32_t i = 0; i < (uint32_t) code->last_try_catch; i++) {
        zend_try_catch_element *block = &code->try_catch_array[i];
        MOVE(block->try_op);
        /* Zero means that there is no such part. */
        if (block->catch_op) {
            MOVE(block->catch_op);
        }
        if (block->finally_op) {
            MOVE(block->finally_op);
            MOVE(block->finally_end);
        }
    }
    for (int i = 0; i < CG(context).last_brk_cont; i++) {
        zend_brk_cont_element *loop = &CG(context).brk_cont_array[i];
        MOVE(loop->start);
        MOVE(loop->cont);
        MOVE(loop->brk);
    }
    if (CG(context).labels) {
        zend_label *label;
        ZEND_HASH_FOREACH_PTR(CG(context).labels, label) {
            MOVE(label->opline_num);
        } ZEND_HASH_FOREACH_END();
    }
#undef MOVE
}

static void insert(const patch *patch, uint32_t place)
{
    zend_op_array *code = patch->code;
    move_targets(code, place, patch->count);
    CG(context).opcodes_size = code->last + patch->count;
    code->opcodes = erealloc(code->opcodes, CG(context).opcodes_size * sizeof(zend_op));
    zend_op *gap = code->opcodes + place;
    memmove(gap + patch->count, gap, (code->last - place) * sizeof(zend_op));
    memcpy(gap, patch->instructions, patch->count * sizeof(zend_op));
    code->last += patch->count;
}

/* Each parameter takes one instruction. The VM relies on that too. */
static uint32_t after_parameters(const zend_op_array *code)
{
    return code->num_args + !!(code->fn_flags & ZEND_ACC_VARIADIC);
}

static void add_prologue(zend_op_array *code, const char *question)
{
    patch patch = {.code = code, .line = code->line_start};
    zend_op *skip = emit_on_result(&patch, ZEND_JMPZ, emit_call(&patch, question, NULL));
    zend_op *call = emit_call(&patch, OX_DECORATE, NULL);
    /* A generator cannot return yet. decorate() has its next instruction do that. */
    if (!(code->fn_flags & ZEND_ACC_GENERATOR)) {
        bool by_reference = code->fn_flags & ZEND_ACC_RETURN_REFERENCE;
        zend_op *leave = emit_on_result(&patch, by_reference ? ZEND_RETURN_BY_REF : ZEND_RETURN, call);
        leave->extended_value = by_reference ? ZEND_RETURNS_FUNCTION : 0;
    }
    skip->op2.opline_num = after_parameters(code) + patch.count;
    insert(&patch, after_parameters(code));
}

/* The engine tells its observers of every class but an anonymous one. */
static void check_anonymous_classes(zend_op_array *code)
{
    for (uint32_t place = 0; place < code->last; place++) {
        zend_op *op = &code->opcodes[place];
        if (op->opcode != ZEND_DECLARE_ANON_CLASS) {
            continue;
        }
        zend_string *key = Z_STR(code->literals[op->op1.constant]);
        zend_class_entry *class_ = zend_hash_find_ptr(CG(class_table), key);
        if (class_ && class_->attributes) {
            patch patch = {.code = code, .line = op->lineno};
            emit_call(&patch, OX_CHECK_CLASS, key);
            insert(&patch, place + 1);
        }
    }
}

static void finish_code(zend_op_array *code)
{
    check_anonymous_classes(code);
    bool has_body = code->function_name && !(code->fn_flags & ZEND_ACC_ABSTRACT);
    ox_prologue prologue = has_body ? ox_interception.prologue_for(code) : OX_NO_PROLOGUE;
    if (prologue != OX_NO_PROLOGUE) {
        add_prologue(code, prologue == OX_ARMED_PROLOGUE ? OX_IS_DECORATED : OX_IS_WATCHED);
    }
}

const zend_op *ox_prologue_of(const zend_op_array *code)
{
    if (code->type != ZEND_USER_FUNCTION) {
        return NULL;
    }
    const zend_op *first = code->opcodes + after_parameters(code);
    zend_string *name = first->opcode == ZEND_INIT_FCALL ? Z_STR_P(RT_CONSTANT(first, first->op2)) : NULL;
    bool asks = name && (zend_string_equals_literal(name, OX_IS_DECORATED) ||
                         zend_string_equals_literal(name, OX_IS_WATCHED));
    return asks ? first : NULL;
}

bool ox_is_in_prologue(const zend_execute_data *frame)
{
    const zend_op *first = frame && frame->func ? ox_prologue_of(&frame->func->op_array) : NULL;
    return first && frame->opline > first && frame->opline < first + MOST_INSTRUCTIONS - 1;
}

static zend_ast_process_t next_process;

/* zend_eval_string() compiles without extensions' handlers, and restores its options afterwards. */
static void require_handlers(zend_ast *tree)
{
    CG(compiler_options) |= ZEND_COMPILE_HANDLE_OP_ARRAY;
    if (next_process) {
        next_process(tree);
    }
}

void ox_prologue_startup(void)
{
    zend_extension extension = {
        .name = "oxphp",
        .version = (char *) EG(current_module)->version,
        .author = "the oxphp authors",
        .URL = "",
        .copyright = "Copyright (c)",
        .op_array_handler = finish_code,
    };
    zend_register_extension(&extension, NULL);
    next_process = zend_ast_process;
    zend_ast_process = require_handlers;
    /* Keeps OPcache's file cache apart from that of a plain `php`, whose code has no prologues. */
    zend_add_system_entropy("oxphp", "prologue", extension.version, strlen(extension.version));
}
