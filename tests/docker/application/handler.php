<?php

declare(strict_types=1);

function handle(): void
{
    echo json_encode(match ($_SERVER['REQUEST_URI']) {
        '/' => report(),
        '/warning' => trigger_error('Meant for the log', E_USER_WARNING),
        '/old-session' => touch(oldSession(), 1),
        '/session' => session_start() && !file_exists(oldSession()) ? 'removed' : 'kept',
    });
}

function oldSession(): string
{
    return (session_save_path() ?: sys_get_temp_dir()) . '/sess_old';
}

/** @return array<string, mixed> */
function report(): array
{
    static $requests = 0;

    return [
        'requests' => ++$requests,
        'worker' => oxphp_is_worker(),
        'snapshot' => oxphp_server_info()['snapshot'],
        'cached' => opcache_is_script_cached(__FILE__),
        'timezone' => date_default_timezone_get(),
        'pcre' => preg_replace('/(a|b)+c/', 'd', 'abc'),
        'intl' => (new NumberFormatter('de', NumberFormatter::DECIMAL))->format(1234.5),
        'mysqli' => mysqli_init() instanceof mysqli,
        'pdo_mysql' => in_array('mysql', PDO::getAvailableDrivers(), true),
        'pgsql' => function_exists('pg_connect'),
    ];
}
