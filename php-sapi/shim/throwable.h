/* Exceptions that nothing catches. None of these bails out. */

#include <zend_exceptions.h>

/* Null unless somebody listens. */
extern void (*ox_on_escape)(zend_object *exception);

/* Reports the pending exception, if there is one. */
void ox_note_escape(void);

/* Does that whenever code ends that nothing has called: a script, or a shutdown function. */
void ox_watch_top_level(void);

/* These two look past the hook for that, at whatever runs PHP code. */
void ox_set_executor(void (*execute)(zend_execute_data *));
bool ox_has_own_executor(void);
