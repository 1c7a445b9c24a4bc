<?php

const DB_HOST = 'localhost:@SOCKET@';
const DB_NAME = 'wordpress';
const DB_USER = 'root';
const DB_PASSWORD = '';
const DB_CHARSET = 'utf8mb4';
const DB_COLLATE = '';
$table_prefix = 'wp_';

// One installation is served on several ports when servers are compared.
define('WP_HOME', "{$_SERVER['REQUEST_SCHEME']}://{$_SERVER['HTTP_HOST']}");
const WP_SITEURL = WP_HOME;

// Nothing may leave this machine, or run behind a test's back.
const WP_HTTP_BLOCK_EXTERNAL = true;
const AUTOMATIC_UPDATER_DISABLED = true;
const DISABLE_WP_CRON = true;

require_once ABSPATH . 'wp-settings.php';
