<?php

namespace App;

use Symfony\Bundle\FrameworkBundle\FrameworkBundle;
use Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;
use Symfony\Bundle\SecurityBundle\SecurityBundle;
use Symfony\Bundle\TwigBundle\TwigBundle;
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\HttpKernel;
use Symfony\Component\Routing\Loader\Configurator\RoutingConfigurator;
use Symfony\Component\Security\Core\User\InMemoryUser;

final class Kernel extends HttpKernel\Kernel
{
    use MicroKernelTrait;

    public function getProjectDir(): string
    {
        return dirname(__DIR__);
    }

    public function registerBundles(): iterable
    {
        return [new FrameworkBundle(), new SecurityBundle(), new TwigBundle()];
    }

    public function terminate($request, $response): void
    {
        parent::terminate($request, $response);
        if ($request->getPathInfo() === '/upload' && Account::$current) {
            file_put_contents($this->getProjectDir() . '/audit.log', Account::$current . " upload\n", FILE_APPEND);
        }
    }

    private function configureContainer(ContainerConfigurator $container): void
    {
        $container->extension('framework', [
            'secret' => '%env(APP_SECRET)%',
            'csrf_protection' => true,
            'router' => ['utf8' => true],
            // No handler: PHP's own session files.
            'session' => ['handler_id' => null, 'storage_factory_id' => 'session.storage.factory.native'],
        ]);
        $container->extension('security', [
            'enable_authenticator_manager' => true,
            'password_hashers' => [InMemoryUser::class => 'plaintext'],
            'providers' => ['users' => ['memory' => ['users' => [
                'alice' => ['password' => 'alice-secret', 'roles' => ['ROLE_USER']],
                'bob' => ['password' => 'bob-secret', 'roles' => ['ROLE_USER']],
            ]]]],
            'firewalls' => [
                'api' => ['pattern' => '^/api/', 'security' => false],
                'main' => ['lazy' => true, 'form_login' => [
                    'check_path' => '/login',
                    'default_target_path' => '/notes',
                    'username_parameter' => 'name',
                    'password_parameter' => 'password',
                    'enable_csrf' => true,
                    'csrf_parameter' => '_token',
                ]],
            ],
        ]);
        $services = $container->services()->defaults()->autowire()->autoconfigure()->public();
        $services->bind('string $directory', '%kernel.project_dir%');
        foreach ([Account::class, Database::class, Guestbook::class, Stamp::class] as $class) {
            $services->set($class);
        }
    }

    private function configureRoutes(RoutingConfigurator $routes): void
    {
        $routes->add('greet', '/api/greet/{name}')->controller([Guestbook::class, 'greet']);
        $routes->add('books', '/api/books')->controller([Guestbook::class, 'books']);
        $routes->add('exhaust', '/api/exhaust')->controller([Guestbook::class, 'exhaust']);
        $routes->add('welcome', '/welcome')->controller([Guestbook::class, 'welcome']);
        $routes->add('show', '/guestbook')->methods(['GET'])->controller([Guestbook::class, 'show']);
        $routes->add('sign', '/guestbook')->methods(['POST'])->controller([Guestbook::class, 'sign']);
        $routes->add('login', '/login')->controller([Account::class, 'token']);
        $routes->add('notes', '/notes')->methods(['GET'])->controller([Account::class, 'notes']);
        $routes->add('add_note', '/notes')->methods(['POST'])->controller([Account::class, 'addNote']);
        foreach (['upload', 'download', 'stream'] as $name) {
            $routes->add($name, "/$name")->controller([Account::class, $name]);
        }
    }
}
