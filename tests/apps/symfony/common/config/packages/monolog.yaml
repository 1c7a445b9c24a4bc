# Debian has Monolog but not its bundle. As usual in production, lines wait in a buffer for an error.
services:
    logger:
        class: Monolog\Logger
        arguments: [app, ['@logger.buffer']]
    logger.buffer:
        class: Monolog\Handler\FingersCrossedHandler
        arguments: [!service { class: Monolog\Handler\ErrorLogHandler }, critical, 50]
        tags: [{ name: kernel.reset, method: reset }]
