<?php
// Prepended to a request, it lists for preload.php what that request declared.

register_shutdown_function(function () {
    $names = [...get_declared_interfaces(), ...get_declared_traits(), ...get_declared_classes()];
    file_put_contents(__DIR__ . '/classes.draft', json_encode($names));
    rename(__DIR__ . '/classes.draft', __DIR__ . '/classes.json');
});
