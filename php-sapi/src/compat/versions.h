/* What differs between versions of PHP, under one name for all of them. The shim includes this in
 * place of <php.h>, and Rust sees its constants and the functions of versions.c. */

#pragma once

#include <php.h>
#include <SAPI.h>
#include <zend_observer.h>

#ifdef ZTS
#error "oxphp needs a non-thread-safe build of PHP"
#endif

enum {
    /* As in PHP-FPM. */
    OX_FLUSH_SENDS_HEADERS = PHP_VERSION_ID >= 80400,
    OX_DESTRUCTORS_MAY_SWITCH = PHP_VERSION_ID >= 80400,
    /* Otherwise a command line always has $argv, and the directive is deprecated. */
    OX_ARGV_NEEDS_DIRECTIVE = PHP_VERSION_ID < 80500,
    /* Otherwise OPcache stays off under a SAPI whose name accel_find_sapi() does not list. */
    OX_OPCACHE_TAKES_ANY_SAPI = PHP_VERSION_ID >= 80500,
    /* The operand type for a call's result, unless a reference is wanted. */
    OX_CALL_RESULT = PHP_VERSION_ID >= 80600 ? IS_TMP_VAR : IS_VAR,
};

/* Private to zend_constants.c. With this flag, a class constant counts as referring to itself. */
#define OX_CONSTANT_BEING_EVALUATED 0x80

/* Private to php_fopen_wrapper.c. What a handle of php://input reads, or null for another stream. */
#define OX_BODY_BEHIND(stream) (strcmp((stream)->ops->label, "Input") ? NULL : *(php_stream **) (stream)->abstract)

/* Flags of a stream that the engine leaves unused. */
enum { OX_STREAM_HAS_BEEN_READ = 1 << 29, OX_STREAM_ONE_WAY = 1 << 30 };

/* An opcode that a version lacks gets a number that no instruction can have. */
#if PHP_VERSION_ID < 80400
#define ZEND_FRAMELESS_ICALL_0 0x100
#define ZEND_FRAMELESS_ICALL_1 0x101
#define ZEND_FRAMELESS_ICALL_2 0x102
#define ZEND_FRAMELESS_ICALL_3 0x103
#define ZEND_JMP_FRAMELESS 0x104
typedef enum { ZEND_JMP_FL_HIT } zend_jmp_fl_result;
#else
#define ZEND_EXIT 0x100
#endif
#if PHP_VERSION_ID < 80600
#define ZEND_CALLABLE_CONVERT_PARTIAL 0x105
#endif

#if PHP_VERSION_ID < 80300
#define zend_zval_value_name zend_zval_type_name
#endif

#if PHP_VERSION_ID >= 80600
/* bindgen does not see the enums that these have become. */
_Static_assert(ZEND_INTERNAL_FUNCTION == 1 && ZEND_USER_FUNCTION == 2, "");
_Static_assert(ZEND_INTERNAL_CLASS == 1 && ZEND_USER_CLASS == 2, "");
#define ZEND_INTERNAL_FUNCTION 1
#define ZEND_USER_FUNCTION 2
#define ZEND_INTERNAL_CLASS 1
#define ZEND_USER_CLASS 2

#define OX_AUTOLOADING (&EG(autoload_current_classnames))
#define OX_OUTPUT_HANDLER (PG(output_handler) ? ZSTR_VAL(PG(output_handler)) : NULL)
#else
#define OX_AUTOLOADING EG(in_autoload)
#define OX_OUTPUT_HANDLER PG(output_handler)
#endif

/* Unless it says otherwise, none of these bails out. */

/* In a process that has just been forked. */
void ox_after_fork(void);

bool ox_is_autoloading(void);
/* False where the engine itself refuses to switch fibers during a collection. */
bool ox_collector_allows_switches(void);
/* Only for an instruction that makes a frameless call. */
const zend_function *ox_frameless_function(const zend_op *opline);
/* Whether the initializer of some lazy object has begun and not ended. */
bool ox_has_half_made_lazy_object(void);
void ox_clear_recursion_guards(zend_object *object);
void ox_remove_handlers(zend_function *function, zend_observer_fcall_handlers handlers);
/* Gives a null the value of the first scalar type in `mask`, with the deprecation that goes with
 * that. Returns false if there is none, or after an exception. May bail out. */
bool ox_coerce_null(zval *argument, uint32_t mask, uint32_t position);

/* Some builds put an out-of-memory error off until the next opcode, and then unwind for it. */
bool ox_out_of_memory(void);
bool ox_is_unwinding_for_memory(void);
/* May bail out. */
void ox_raise_out_of_memory(void);
void ox_forget_out_of_memory(void);
/* Clears what else a fatal error has left in the executor's globals. */
void ox_forget_fatal_error(void);
/* They would keep files locked, and their destructors would run at the next error message. */
void ox_drop_arguments_of_fatal_backtrace(void);

/* Calls of stream functions that are still collecting their errors. */
typedef struct {
    uint32_t depth, floor, refused;
} ox_stream_operations;

ox_stream_operations ox_open_stream_operations(void);
void ox_abort_stream_operations(ox_stream_operations kept);

/* Releases the header callback, and the values that only some versions keep. May bail out. */
void ox_release_request_fields(void);

/* The state of mt_rand(), and whether it has been seeded. */
void *ox_mt_rand_state(size_t *size, bool **seeded);
void ox_seed_lcg(uint32_t first, uint32_t second);

/* The C stack, as the engine's check for overflow knows it. */
typedef struct {
    void *base, *limit;
} ox_stack;

ox_stack ox_stack_of(void *base, size_t size);
ox_stack ox_stack_of_fiber(zend_fiber *fiber);
ox_stack ox_swap_stack(ox_stack stack);
