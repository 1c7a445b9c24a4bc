framework:
    messenger:
        transports:
            queue: 'redis://127.0.0.1:%env(REDIS_PORT)%/jobs'
        routing:
            App\Thank: queue
