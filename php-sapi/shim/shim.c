#include "shim.h"
#include "policy.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <zend_exceptions.h>

void (*ox_on_pause)(void);

static ox_hooks hooks;
static volatile sig_atomic_t attention;
static bool interrupting, muted;
static char *sapi_name;
static zend_long opcache_restart_timeout;

static zend_result (*next_module_startup)(INIT_FUNC_ARGS);
static zend_result (*next_post_startup)(void);
static void (*next_interrupt)(zend_execute_data *);
static zend_result (*next_open)(zend_file_handle *);
static void (*next_error)(int, zend_string *, const uint32_t, zend_string *);

/* Output */

static size_t write_output(const char *data, size_t len)
{
    if (!hooks.write(data, len)) {
        return len;
    }
    if (!hooks.command_line && !(EG(exception) && zend_is_graceful_exit(EG(exception)))) {
        ox_unwind();
    } else if (ox_containing) {
        ox_abandon(false);
    } else {
        /* As under `php`. Unlike an exception, its bailout also ends a loop inside passthru(). */
        php_handle_aborted_connection();
    }
    return len;
}

static void flush_output(void *context)
{
    if (OX_FLUSH_SENDS_HEADERS && context && !hooks.command_line) {
        sapi_send_headers();
    }
    if (hooks.flush()) {
        ox_unwind();
    }
}

/* php_output_flush_all() stops at the first empty level, so each level takes a turn on top. */
void ox_drain_output_buffers(void)
{
    php_output_handler *active = OG(active);
    int levels = active && !OG(running) ? OG(handlers).top : 0;
    for (int level = levels; level > 0; level--) {
        OG(handlers).top = level;
        OG(active) = *(php_output_handler **) zend_stack_top(&OG(handlers));
        if (OG(active)->buffer.used) {
            php_output_flush_all();
        }
        OG(handlers).top = levels;
        OG(active) = active;
    }
}

/* Input */

static void register_variables(zval *server)
{
    ox_variable variable;
    size_t len;
    if (!hooks.variable(0, &variable)) {
        return;
    }
    if (!hooks.hide_environment) {
        php_import_environment_variables(server);
    }
    for (size_t i = 0; hooks.variable(i, &variable); i++) {
        /* The filter extension keeps the copy that filter_input() reads. */
        if (sapi_module.input_filter(PARSE_SERVER, variable.name, &variable.value,
                                     variable.value_len, &len)) {
            php_register_variable_safe(variable.name, variable.value, len, server);
        }
    }
}

/* OPcache calls this only for a script that it does not hold. */
static zend_result open_file(zend_file_handle *file)
{
    if (!file->primary_script || !SG(server_context)) {
        return next_open(file);
    }
    const char *path = ZSTR_VAL(file->filename);
    int fd = hooks.open_script(path, php_check_open_basedir(path) == 0);
    if (fd < 0 || !(file->handle.fp = fdopen(fd, "rb"))) {
        zend_bailout();
    }
    file->type = ZEND_HANDLE_FP;
    file->opened_path = zend_string_copy(file->filename);
    return SUCCESS;
}

/* Beneath the hooks of other extensions: SOAP's turns fatal errors into exceptions. */
static void report_error(int type, zend_string *file, const uint32_t line, zend_string *message)
{
    if (muted && !(type & E_FATAL_ERRORS)) {
        return;
    }
    muted = false;
    bool interrupted = interrupting;
    bool bails_out = (type & E_FATAL_ERRORS) && !(type & E_DONT_BAIL);
    interrupting = false;
    if (type & E_FATAL_ERRORS) {
        hooks.fatal_error(type, bails_out && !interrupted, file ? ZSTR_VAL(file) : "", line,
                          ZSTR_VAL(message));
    }
    if (!ox_containing || !bails_out) {
        next_error(type, file, line, message);
        return;
    }
    /* PHP's own bailout would mark every object in the process as destructed. */
    next_error(type | E_DONT_BAIL, file, line, message);
    ox_contain_fatal_error(interrupted);
}

/* Time limits. These two definitions take the place of the ones that libphp would bind to. */

/* zend_set_timeout() and zend_unset_timeout() end here, whoever calls them. */
int setitimer(__itimer_which_t which, const struct itimerval *value, struct itimerval *old)
{
    if (which != ITIMER_PROF || !hooks.time_limit || !value || old) {
        return syscall(SYS_setitimer, which, value, old);
    }
    hooks.time_limit(value->it_value.tv_sec);
    return 0;
}

#ifdef ZEND_SIGNALS
/* Saves the two system calls with which each request would prepare for that timer's signal. */
void zend_signal(int signal, void (*handler)(int))
{
    if (signal != SIGPROF || !hooks.time_limit) {
        ((void (*)(int, void (*)(int))) dlsym(RTLD_NEXT, "zend_signal"))(signal, handler);
    }
}
#endif

void ox_request_attention(void)
{
    attention = true;
    zend_atomic_bool_store_ex(&EG(vm_interrupt), true);
}

static void check_interruption(zend_execute_data *returned_call)
{
    ox_returned_call = returned_call;
    switch (hooks.interruption()) {
    case OX_TIMEOUT:
        PG(connection_status) |= PHP_CONNECTION_TIMEOUT;
        interrupting = true;
        zend_timeout();
    case OX_OVERDUE:
        PG(connection_status) |= PHP_CONNECTION_TIMEOUT;
        interrupting = true;
        zend_error_noreturn(E_ERROR, "Maximum execution time exceeded: the request took longer "
                                     "than REQUEST_TIMEOUT_SECONDS");
    case OX_CANCELLED:
        interrupting = true;
        zend_error_noreturn(E_ERROR, "Request cancelled (shutdown)");
    case OX_ABANDONED:
        ox_abandon(true);
    case OX_CONTINUE:
        break;
    }
}

void ox_check_interruption(void)
{
    check_interruption(NULL);
}

static void interrupt(zend_execute_data *frame)
{
    if (attention) {
        attention = false;
        check_interruption(ox_find_returned_call());
        if (ox_on_pause) {
            ox_on_pause();
        }
    }
    if (next_interrupt) {
        next_interrupt(frame);
    }
}

/* OPcache */

/* Past this timeout OPcache would kill the workers that delay a restart (kill_all_lockers). */
static void disarm_forced_restart(void)
{
    zend_ini_entry *entry =
        zend_hash_str_find_ptr(EG(ini_directives), ZEND_STRL("opcache.force_restart_timeout"));
    if (entry && entry->value) {
        opcache_restart_timeout = ZEND_ATOL(ZSTR_VAL(entry->value));
        entry->on_modify(entry, ZSTR_CHAR('0'), entry->mh_arg1, entry->mh_arg2, entry->mh_arg3,
                         ZEND_INI_STAGE_STARTUP);
    }
}

zend_long ox_opcache_restart_timeout(void)
{
    return opcache_restart_timeout;
}

/* Start-up */

/* Runs before OPcache's own post-start-up step, so before preloading, and beneath its wrappers. */
static zend_result post_startup(void)
{
    if (!hooks.command_line) {
        sapi_module.name = sapi_name;
        next_open = zend_stream_open_function;
        zend_stream_open_function = open_file;
        disarm_forced_restart();
    }
    next_interrupt = zend_interrupt_function;
    zend_interrupt_function = interrupt;
    hooks.started();
    return next_post_startup ? next_post_startup() : SUCCESS;
}

static zend_result module_startup(INIT_FUNC_ARGS)
{
    ox_module = EG(current_module);
    sapi_name = sapi_module.name;
    if (!OX_OPCACHE_TAKES_ANY_SAPI && !hooks.command_line) {
        /* PHP_SAPI is defined by now, and no script runs until post_startup() restores the name. */
        sapi_module.name = "fpm-fcgi";
    }
    next_error = zend_error_cb;
    zend_error_cb = report_error;
    next_post_startup = zend_post_startup_cb;
    zend_post_startup_cb = post_startup;
    return next_module_startup(INIT_FUNC_ARGS_PASSTHRU);
}

bool ox_startup(sapi_module_struct *sapi, zend_module_entry *module, const ox_hooks *new_hooks)
{
    hooks = *new_hooks;
    sapi->ub_write = write_output;
    sapi->flush = flush_output;
    sapi->register_server_variables = register_variables;
    sapi->sapi_error = zend_error;
    next_module_startup = module->module_startup_func;
    module->module_startup_func = module_startup;
#ifdef ZEND_SIGNALS
    zend_signal_startup();
    /* Otherwise each request re-installs seven handlers for signals that we do not use. */
    SIGG(reset) = 0;
#endif
    /* sapi_startup() clears ini_entries. */
    sapi_module_struct wanted = *sapi;
    sapi_startup(sapi);
    sapi->ini_entries = wanted.ini_entries;
    bool started = php_module_startup(sapi, module) == SUCCESS;
#ifdef ZEND_SIGNALS
    SIGG(check) = 0;
#endif
    return started;
}

/* Requests */

bool ox_try(void (*body)(void *), void *data)
{
    volatile bool completed = false;
    zend_try {
        body(data);
        completed = true;
    } zend_end_try();
    return completed;
}

bool ox_request_startup(void)
{
    bool started = php_request_startup() == SUCCESS;
    /* Start-up clears the interrupt flag, also for a cancellation that came just before. */
    if (attention) {
        ox_request_attention();
    }
    return started;
}

bool ox_execute(const char *path)
{
    zend_file_handle file;
    zend_stream_init_filename(&file, path);
    file.primary_script = 1;
    /* With max_execution_time=0, php_execute_script() would leave the input timer running. */
    if (PG(max_input_time) != -1) {
        zend_unset_timeout();
    }
    EG(exit_status) = 0;
    ox_watch_top_level();
    bool returned = php_execute_script(&file);
    zend_destroy_file_handle(&file);
    return returned;
}

bool ox_execute_descriptor(int fd, const char *name)
{
    FILE *stream = fdopen(fd, "rb");
    if (!stream) {
        zend_error_noreturn(E_ERROR, "Cannot read %s: %s", name, strerror(errno));
    }
    zend_file_handle file;
    zend_stream_init_fp(&file, stream, name);
    file.primary_script = 1;
    CG(skip_shebang) = true;
    bool returned = php_execute_script(&file);
    zend_destroy_file_handle(&file);
    return returned;
}

void ox_define_stream(const char *name, const char *url, const char *mode)
{
    php_stream *stream = php_stream_open_wrapper(url, mode, 0, NULL);
    if (stream) {
        /* The descriptor must outlive the request, for whatever is printed during shutdown. */
        stream->flags |= PHP_STREAM_FLAG_NO_RSCR_DTOR_CLOSE;
        zend_constant constant = {.name = zend_string_init(name, strlen(name), false)};
        php_stream_to_zval(stream, &constant.value);
        ZEND_CONSTANT_SET_FLAGS(&constant, 0, 0);
        zend_register_constant(&constant);
    }
}

/* Settings */

void ox_set_ini_default(HashTable *table, const char *name, const char *value)
{
    zval entry;
    ZVAL_PSTRING(&entry, value);
    zend_hash_str_update(table, name, strlen(name), &entry);
}

void ox_apply_setting(zend_ini_entry *entry)
{
    if (entry->on_modify) {
        /* At this stage, handlers neither refuse nor act on a value. Some call it deprecated again. */
        muted = true;
        entry->on_modify(entry, entry->value, entry->mh_arg1, entry->mh_arg2, entry->mh_arg3,
                         ZEND_INI_STAGE_DEACTIVATE);
        muted = false;
    }
}

HashTable *ox_new_ini_table(void)
{
    HashTable *table = pemalloc(sizeof *table, 1);
    zend_hash_init(table, 0, NULL, config_zval_dtor, 1);
    return table;
}
