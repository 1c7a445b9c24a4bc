/* PHP's own view of the running request's input. Each of these may bail out. */

#include "versions.h"

void ox_read_body(zval *out);
/* Leaves null if the text is not JSON. */
void ox_decode_json(zval *out, const zval *text);
/* Turns two empty arrays into the likes of $_POST and $_FILES. Call it once per request. */
void ox_multipart(zval *fields, zval *files);
