/* Exceptions that nothing catches. None of these bails out. */

/* Null unless somebody listens. */
extern void (*ox_on_escape)(zend_object *exception);

/* Reports the pending exception, if there is one. */
void ox_note_escape(void);

/* Does that whenever code ends that nothing has called: a script, or a shutdown function. */
void ox_watch_top_level(void);

bool ox_is_throwable(const zend_object *object);

/* A property that `Exception` or `Error` declares. It may be undefined, or a reference. */
const zval *ox_throwable_property(const zend_object *object, const char *name, size_t len);
