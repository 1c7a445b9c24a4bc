services:
    _defaults:
        autowire: true
        autoconfigure: true
        bind:
            string $directory: '%kernel.project_dir%'

    App\:
        resource: ../src/
        exclude: ../src/Kernel.php
