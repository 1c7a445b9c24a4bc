/* What Rust cannot do for itself: use the engine's macros, and catch or raise a bailout. */

#include "versions.h"

#include <php_ini.h>
#include <php_ini_builder.h>
#include <php_main.h>
#include <php_variables.h>
#include <ext/standard/head.h>
#include <zend_extensions.h>
#include <fcntl.h>

#include "resident.h"
#include "sensing.h"
#include "snapshot.h"
#include "throwable.h"

typedef struct {
    const char *name;
    char *value;
    size_t value_len;
} ox_variable;

typedef enum { OX_CONTINUE, OX_TIMEOUT, OX_OVERDUE, OX_CANCELLED, OX_ABANDONED } ox_interruption;

/* None of these bails out. Where the engine must, they return a status and the shim does it. */
typedef struct {
    /* These two return whether the script must end. */
    bool (*write)(const char *data, size_t len);
    bool (*flush)(void);
    /* Returns false past the last $_SERVER entry. */
    bool (*variable)(size_t index, ox_variable *variable);
    /* Returns a descriptor, or -1 if the request must end. */
    int (*open_script)(const char *path, bool allowed);
    /* If null, the engine keeps its own timer. */
    void (*time_limit)(zend_long seconds);
    /* `failure` is false for an uncaught exception and for an interruption. */
    void (*fatal_error)(int type, bool failure, const char *file, uint32_t line, const char *message);
    /* The extensions are loaded, and nothing has been compiled. */
    void (*started)(void);
    /* Asked at the script's next step after ox_request_attention(). */
    ox_interruption (*interruption)(void);
    /* One script and no server. `open_script` is then never called. */
    bool command_line;
    bool hide_environment;
} ox_hooks;

bool ox_startup(sapi_module_struct *sapi, zend_module_entry *module, const ox_hooks *hooks);

/* Returns false if `body` bailed out. */
bool ox_try(void (*body)(void *), void *data);

/* Empties every output buffer without closing it. May bail out. */
void ox_drain_output_buffers(void);

bool ox_request_startup(void);

/* Both return whether the script ran to its end. */
bool ox_execute(const char *path);

/* Runs the script that `fd` reads, less its #! line, and closes `fd`. May bail out. */
bool ox_execute_descriptor(int fd, const char *name);

/* Defines a constant such as STDIN for this request. May bail out. */
void ox_define_stream(const char *name, const char *url, const char *mode);

/* Safe in a signal handler. */
void ox_request_attention(void);

/* If set, called at the script's next step after ox_request_attention(). It may bail out. */
extern void (*ox_on_pause)(void);

/* Raises the error for a pending interruption now. */
void ox_check_interruption(void);

/* Has the entry's extension take over the value that the entry has. May bail out. */
void ox_apply_setting(zend_ini_entry *entry);

HashTable *ox_new_ini_table(void);
void ox_set_ini_default(HashTable *table, const char *name, const char *value);
zend_long ox_opcache_restart_timeout(void);

/* If set, sees each fcntl() about a record lock, on any thread. If it returns true, the call
 * succeeds without reaching the kernel. */
extern bool (*ox_answers_lock)(int fd, int command, const struct flock *lock);

/* If set, sees each new mapping that is given a name, on any thread. */
extern void (*ox_on_named_memory)(void *start, size_t len, const char *name);
