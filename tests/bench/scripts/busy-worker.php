<?php
// Uses the common kinds of request state, and parks in one request out of eight.

oxphp_worker(static function () {
    static $served = 0;
    ini_set('precision', '10');
    setcookie('colour', $_COOKIE['colour']);
    register_shutdown_function(fn () => print "\n");
    ob_start();
    echo "Hello, {$_REQUEST['name']} at {$_SERVER['REMOTE_ADDR']}";
    if (++$served % 8 === 0) {
        oxphp_usleep(100);
    }
});
