<?php

// Listens to WordPress's hooks for what the database does not show. It is made when WordPress
// connects to its database, and the server calls its public methods.
return new class {
    private bool $isPage = false;
    private bool $isPrivate = false;
    private bool $variesByDevice = false;
    private bool $hasChangedCode = false;
    private int $seconds = PHP_INT_MAX;
    private ?string $metaKey = null;

    public function __construct()
    {
        add_filter('got_url_rewrite', static fn (): bool => true);
        add_filter('template_redirect', $this->beginPage(...), PHP_INT_MIN, 0);

        $this->on('wp_is_mobile', fn (): bool => $this->variesByDevice = true);
        $this->on('human_time_diff', fn () => $this->limit(60));
        // A nonce works for at least half of its life, and the visitor needs some of that.
        $this->on('nonce_life', fn (mixed $life) => $this->limit(intdiv((int) $life, 4)));
        // A shop gives each guest an id, and so nonces of their own.
        $this->on('nonce_user_logged_out', fn (mixed $id) => $id ? $this->isPrivate = true : null);
        $this->on('set_current_user', function (): void {
            $this->isPrivate = $this->isPrivate || !empty($GLOBALS['current_user']->ID);
        });

        foreach (['post', 'user'] as $type) {
            $this->on("delete_{$type}_meta", function (mixed $ids, mixed $owner = 0, mixed $key = null): void {
                $this->metaKey = is_string($key) ? $key : null;
            });
            $this->on("deleted_{$type}_meta", fn () => $this->metaKey = null);
        }
        $codeChanges = [
            'upgrader_process_complete', 'upgrader_post_install', '_core_updated_successfully',
            'deleted_plugin', 'deleted_theme', 'wp_opcache_invalidate_file',
        ];
        foreach ($codeChanges as $hook) {
            $this->on($hook, fn (): bool => $this->hasChangedCode = true);
        }
    }

    public function folder(): string|false
    {
        return defined('ABSPATH') ? realpath(ABSPATH) : false;
    }

    /** The answer holds for one statement. */
    public function metaKeyBeingDeleted(): ?string
    {
        [$key, $this->metaKey] = [$this->metaKey, null];
        return $key;
    }

    /** Once output has begun, nocache_headers() returns without a header or a hook. */
    public function noteLateHeaders(): void
    {
        // Some hosts disable the function.
        $calls = function_exists('debug_backtrace') ? debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS, 3) : [];
        $callers = array_column($calls, 'function');
        $this->isPrivate = $this->isPrivate || in_array('nocache_headers', $callers, true);
    }

    /** @return array<string, bool|int> */
    public function report(): array
    {
        return [
            'isPublicPage' => $this->isPage && !$this->isPrivate && http_response_code() === 200
                && !(defined('DONOTCACHEPAGE') && DONOTCACHEPAGE),
            'seconds' => $this->seconds,
            'variesByDevice' => $this->variesByDevice,
            'hasObjectCache' => !empty($GLOBALS['_wp_using_ext_object_cache']),
            'hasChangedCode' => $this->hasChangedCode,
        ];
    }

    /** Shows `$listen` a hook's final value, and leaves that as it is. */
    private function on(string $hook, Closure $listen): void
    {
        add_filter($hook, static function (mixed $value = null, mixed ...$more) use ($listen): mixed {
            $listen($value, ...$more);
            return $value;
        }, PHP_INT_MAX, 3);
    }

    private function limit(int $seconds): void
    {
        $this->seconds = min($this->seconds, $seconds);
    }

    private function beginPage(): void
    {
        $this->isPage = true;
        // With that parameter, a page shows its visitor's comment before it is approved.
        $this->isPrivate = $this->isPrivate || isset($_GET['moderation-hash']);
        if (is_embed() && !headers_sent()) {
            header('Content-Security-Policy: frame-ancestors *', false);
        }
        if (!(defined('DISABLE_WP_CRON') && DISABLE_WP_CRON)) {
            add_filter('shutdown', $this->expireForScheduledPost(...), PHP_INT_MAX, 0);
        }
    }

    /** Only a visit that reaches PHP starts WP-Cron. */
    private function expireForScheduledPost(): void
    {
        foreach (_get_cron_array() ?: [] as $time => $events) {
            if (isset($events['publish_future_post'])) {
                $left = (int) floor($time - microtime(true));
                // Where WP-Cron does not work, an overdue post must not turn the cache off.
                $this->limit($left < -60 ? 60 : $left);
            }
        }
    }
};
