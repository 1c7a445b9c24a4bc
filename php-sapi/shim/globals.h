/* Extensions whose globals are reached through their module entry, so that nothing links to them. */

#include <ext/date/php_date.h>
#include <ext/mbstring/mbstring.h>
#include <ext/mysqli/php_mysqli_structs.h>
