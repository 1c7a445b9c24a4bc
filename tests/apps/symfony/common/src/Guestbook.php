<?php

namespace App;

use Symfony\Component\HttpFoundation\JsonResponse;
use Symfony\Component\HttpFoundation\RedirectResponse;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpKernel\Attribute\AsController;
use Symfony\Component\Messenger\MessageBusInterface;
use Symfony\Component\Routing\Attribute\Route;
use Twig\Environment;

#[AsController]
final class Guestbook
{
    #[Route('/api/greet/{name}')]
    public function greet(Request $request, string $name): Response
    {
        return new JsonResponse([
            'greeting' => "Hello, $name",
            'language' => $request->query->get('language'),
            'url' => $request->getUriForPath($request->getPathInfo()),
        ]);
    }

    #[Route('/api/books')]
    public function books(Request $request, Database $database): Response
    {
        $since = $request->query->getInt('since');
        return new JsonResponse($database->query('SELECT * FROM books WHERE year >= ? ORDER BY year', $since));
    }

    #[Route('/api/reviews')]
    public function reviews(Database $database): Response
    {
        return new JsonResponse($database->query('SELECT * FROM reviews ORDER BY id LIMIT 20'));
    }

    #[Route('/api/thanks/{name}', methods: ['POST'])]
    public function thank(string $name, MessageBusInterface $bus): Response
    {
        $bus->dispatch(new Thank($name));
        return new Response(status: 202);
    }

    #[Route('/api/exhaust')]
    public function exhaust(): Response
    {
        ini_set('memory_limit', '32M');
        return new Response(str_repeat('x', 64 << 20));
    }

    #[Route('/lobby')]
    public function lobby(Environment $twig): Response
    {
        return new Response($twig->render('lobby.html.twig', ['rooms' => range(1, 20)]));
    }

    #[Route('/welcome')]
    public function welcome(Request $request, Environment $twig): Response
    {
        $session = $request->getSession();
        $session->set('visits', $session->get('visits', 0) + 1);
        return new Response($twig->render('welcome.html.twig', $session->all() + ['rooms' => range(1, 20)]));
    }

    #[Route('/guestbook', name: 'guestbook', methods: ['GET'])]
    public function show(Request $request, Environment $twig): Response
    {
        $session = $request->getSession();
        $session->set('visits', $session->get('visits', 0) + 1);
        $session->set('token', $session->get('token') ?? bin2hex(random_bytes(16)));
        return new Response($twig->render('guestbook.html.twig', $session->all()));
    }

    #[Route('/guestbook', methods: ['POST'])]
    public function sign(Request $request): Response
    {
        $session = $request->getSession();
        if ($request->request->get('_token', '') !== $session->get('token')) {
            return new Response('Stale form', 419);
        }
        $session->set('entries', [...$session->get('entries', []), $request->request->get('entry')]);
        return new RedirectResponse($request->getUri(), 303);
    }
}
