/* What the shim asks of Rust, which defines these in damage.rs and frame.rs. None of them bails out. */

#include "versions.h"

/* For each frame that a fatal error has cut short, before it is released. */
void ox_inspect_failed_frame(zend_execute_data *frame, bool calls_back);
/* For a built-in function that has called back into the code that failed. */
bool ox_may_release_call(zend_execute_data *frame);
/* Whether the engine's live ranges still say which temporaries a user frame owns. */
bool ox_has_known_temporaries(zend_execute_data *frame);
/* For the engine's interrupt hook. From 8.4 on, that also runs when a built-in function has just
 * returned, with its frame still current. Null at any other place. */
zend_execute_data *ox_find_returned_call(void);
